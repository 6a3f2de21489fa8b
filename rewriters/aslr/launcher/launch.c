// Moves the image to a random base, before anything has been relocated, and starts it there.
//
// The kernel's own mappings move, so the file is never opened and its pages stay shared.
// SPDX-License-Identifier: MIT
#include "rewriters/aslr/launcher/launcher.h"
#include "rewriters/runtime/line.h"

__attribute__((section(".record"))) const volatile struct launch_record launch_record;

void give_up(const char* reason, const char* detail) {
  struct line line;
  start_line(&line, "rewritelab cannot start this program: aslr: ");
  add_text(&line, reason);
  add_text(&line, detail);
  write_line(&line);
  leave(CANNOT_LOAD);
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
  overwrite_header(segments, own, bias, &segments[own].type, SEGMENT_UNUSED, page);
  const char* path = restore_headers(segments, count, bias, launch_record.entry,
                                     launch_record.interpreter_type, page);
  if (path != NULL) {
    const struct interpreter interpreter = map_interpreter(path, page);
    *fact(stack, AT_BASE) = interpreter.bias;
    if (!launch_record.entry_comes_first) entry = interpreter.entry;
    shift_later_mappings(page);
  }

  // Code cannot outlive its own page, so the last few instructions go to a place of their own.
  const uintptr_t begin = old_bias + segments[own].address, last = (uintptr_t)leave_launcher;
  const uintptr_t moved = reserve_anywhere(page, page);
  move_pages(last, last + page, moved - last, page);
  ((__typeof__(leave_launcher)*)moved)(begin, last - begin, entry, stack);
  __builtin_unreachable();
}
