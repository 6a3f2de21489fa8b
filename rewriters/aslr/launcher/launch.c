// Moves the image to a random base, before anything has been relocated, and starts it there.
//
// The kernel's own mappings move, so the file is never opened and its pages stay shared.
// SPDX-License-Identifier: MIT
#include "rewriters/aslr/launcher/launcher.h"

enum { AT_PHDR = 3, AT_PHNUM = 5, AT_PAGESZ = 6, AT_BASE = 7, AT_ENTRY = 9 };

__attribute__((section(".record"))) const volatile struct launch_record launch_record;

static void say(const char* text) {
  enum { STDERR = 2 };
  long size = 0;
  while (((const volatile char*)text)[size] != 0) ++size;
  system_call(SYSCALL_WRITE, STDERR, (long)text, size, 0, 0, 0);
}

void give_up(const char* reason, const char* detail) {
  enum { CANNOT_LOAD = 127 };
  say("rewritelab cannot start this program: aslr: ");
  say(reason);
  say(detail);
  say("\n");
  for (;;) system_call(SYSCALL_EXIT_GROUP, CANNOT_LOAD, 0, 0, 0, 0, 0);
}

// The place of a value in the auxiliary vector.
static uintptr_t* fact(uintptr_t* stack, uintptr_t key) {
  uintptr_t* word = stack + stack[0] + 2;
  while (*word != 0) ++word;
  for (++word; word[0] != 0; word += 2) {
    if (word[0] == key) return word + 1;
  }
  give_up("the auxiliary vector is incomplete", "");
}

// The old place stays reserved, so that no library comes to lie there.
static void move_pages(uintptr_t begin, uintptr_t end, uintptr_t distance, uintptr_t page) {
  enum { TO_ADDRESS = 3 };
  if (begin >= end) return;
  const long size = (long)(end - begin), to = (long)(begin + distance);
  if (system_call(SYSCALL_MREMAP, (long)begin, size, size, TO_ADDRESS, to, 0) == to) {
    system_call(SYSCALL_MMAP, (long)begin, size, PROTECT_NONE,
                MAP_UNRESERVED_MEMORY | MAP_AT_ADDRESS, -1, 0);
    return;
  }
  // One call moves no more than one of the kernel's mappings.
  const uintptr_t middle = (begin + (size / 2)) & -page;
  if (middle == begin) give_up("the kernel does not let it move", "");
  move_pages(begin, middle, distance, page);
  move_pages(middle, end, distance, page);
}

// From the top down, since a page that two segments share belongs to the later.
static void move_segments(const struct segment* segments, size_t count, uintptr_t bias,
                          uintptr_t distance, uintptr_t page) {
  uintptr_t limit = UINTPTR_MAX;
  while (count-- > 0) {
    const struct segment* segment = &segments[count];
    if (segment->type != SEGMENT_LOADED || segment->size == 0) continue;
    const uintptr_t start = bias + segment->address, begin = start & -page;
    uintptr_t end = round_up(start + segment->size, page);
    uintptr_t zeros = segment->file_size == 0 ? begin : round_up(start + segment->file_size, page);
    if (end > limit) end = limit;
    if (zeros > end) zeros = end;
    const int holds_table = (uintptr_t)segments - begin < end - begin;
    move_pages(zeros, end, distance, page);
    move_pages(begin, zeros, distance, page);
    if (holds_table) segments = (const struct segment*)((uintptr_t)segments + distance);
    limit = begin;
  }
}

// The headers lie in a segment that may be read-only.
static void overwrite(const struct segment* host, uint32_t* word, uint32_t value, uintptr_t page) {
  const long begin = (long)((uintptr_t)word & -page);
  if (system_call(SYSCALL_MPROTECT, begin, (long)page, PROTECT_READ_WRITE, 0, 0, 0) != 0) {
    give_up("the kernel does not let it change its own headers", "");
  }
  *word = value;
  if (system_call(SYSCALL_MPROTECT, begin, (long)page, protection_of(host), 0, 0, 0) != 0) {
    give_up("the kernel does not let it change its own headers", "");
  }
}

// Makes the headers those of the program without the launcher. Gives its loader, or null.
static const char* restore_headers(struct segment* segments, size_t count, size_t own,
                                   uintptr_t bias, uintptr_t page) {
  enum { ENTRY_FIELD = 24 };
  const struct segment* host = segments;
  for (const struct segment* segment = segments; segment < segments + own; ++segment) {
    if (segment->type != SEGMENT_LOADED) continue;
    const uintptr_t start = bias + segment->address;
    if ((uintptr_t)segments - start < segment->size) host = segment;
    // Both entry points lie within 2 GiB, so the upper half stays.
    if (segment->offset == 0 && segment->file_size != 0) {
      overwrite(segment, (uint32_t*)(start + ENTRY_FIELD), launch_record.entry, page);
    }
  }
  overwrite(host, &segments[own].type, SEGMENT_UNUSED, page);
  for (struct segment* segment = segments; segment < segments + count; ++segment) {
    if (segment->type != launch_record.interpreter_type) continue;
    overwrite(host, &segment->type, SEGMENT_INTERPRETER, page);
    return (const char*)(bias + segment->address);
  }
  return NULL;
}

// Returns, with the program's entry point, only if a loader was run as a command and has linked the
// program already. Then it is too late to move.
uintptr_t launch(uintptr_t* stack, uintptr_t loaders_finalizer) {
  const uintptr_t old_bias = (uintptr_t)&launch_record - launch_record.address;
  if (loaders_finalizer != 0 || *fact(stack, AT_ENTRY) != (uintptr_t)launcher_entry) {
    return old_bias + launch_record.entry;
  }
  const uintptr_t page = *fact(stack, AT_PAGESZ);
  const size_t count = *fact(stack, AT_PHNUM);
  struct segment* segments = (struct segment*)*fact(stack, AT_PHDR);
  size_t own = count - 1;
  while (segments[own].type != SEGMENT_LOADED) --own;

  const uintptr_t bias = choose_bias(segments, own, launch_record.alignment);
  move_segments(segments, own, old_bias, bias - old_bias, page);
  segments = (struct segment*)(*fact(stack, AT_PHDR) += bias - old_bias);
  uintptr_t entry = *fact(stack, AT_ENTRY) = bias + launch_record.entry;
  const char* path = restore_headers(segments, count, own, bias, page);
  if (path != NULL) {
    const struct interpreter interpreter = map_interpreter(path, page);
    *fact(stack, AT_BASE) = interpreter.bias;
    entry = interpreter.entry;
    shift_later_mappings(page);
  }

  // Code cannot outlive its own page, so the last few instructions go to a place of their own.
  const uintptr_t begin = old_bias + segments[own].address, last = (uintptr_t)leave_launcher;
  const uintptr_t moved = reserve_anywhere(page, page);
  move_pages(last, last + page, moved - last, page);
  ((__typeof__(leave_launcher)*)moved)(begin, last - begin, entry, stack);
  __builtin_unreachable();
}
