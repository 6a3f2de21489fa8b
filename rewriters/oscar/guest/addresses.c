// Hands out addresses from a high-water mark, so that none is used twice (§3.5.1).
//
// They come in strides that each serve one kind of object. A byte for each stride then says how
// large an object was long after its alias has gone, and page tables empty out together.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { STRIDE = 2 << 20, BOOKKEEPING_STEP = 1 << 20 };

static uintptr_t begin, mark, end;
static uint8_t* kinds;  // by stride: the kind and 1 more, or 0
static struct lane {
  uintptr_t next, end;
} lanes[KIND_FOREIGN];

// 1 if nothing lies there, 0 if something does, and -1 if the kernel has no room at all.
static int is_vacant(uintptr_t address, size_t size) {
  const long got =
      system_call(SYS_mmap, (long)address, (long)size, PROTECT_NONE, MAP_UNRESERVED_MEMORY, -1, 0);
  if (is_error(got)) return -1;
  system_call(SYS_munmap, got, (long)size, 0, 0, 0, 0);
  return (uintptr_t)got == address;
}

void* bookkeeping(size_t size) {
  static uintptr_t next, limit;
  size = round_up(size, sizeof(uintptr_t));
  if (limit - next < size) {
    const size_t step = round_up(size, BOOKKEEPING_STEP);
    for (;; make_room()) {
      next = system_call(SYS_mmap, 0, (long)step, PROTECT_READ_WRITE, MAP_UNRESERVED_MEMORY, -1, 0);
      if (!is_error((long)next)) break;
    }
    limit = next + step;
  }
  next += size;
  return (void*)(next - size);
}

// Both regions lie far from where the kernel puts anything by itself. The second is for kernels
// with 39 bits of address.
void start_addresses(void) {
  const int is_wide = is_vacant(UINT64_C(64) << 40, STRIDE) > 0;
  const uintptr_t size = is_wide ? UINT64_C(32) << 40 : UINT64_C(128) << 30;
  enum { RANDOM_BYTES = 5 };  // enough for the offset
  uintptr_t random = 0;
  system_call(SYS_getrandom, (long)&random, RANDOM_BYTES, 0, 0, 0, 0);
  begin = mark = (size / 4) + (random & (size / 32 - 1) & -(uintptr_t)STRIDE);
  end = begin + size;
  kinds = bookkeeping(size / STRIDE);
}

__attribute__((noreturn)) static void fail_at_the_end(void) {
  struct line line;
  start_line(&line, "oscar: the address space is used up: all ");
  add_decimal(&line, (end - begin) >> 30);
  add_text(&line, " GiB for objects are spent, and none is used twice; share=N spends less");
  fail_with(&line);
}

static int extend(unsigned kind, size_t size) {
  for (int vacant = 0; vacant == 0; mark += vacant == 0 ? size : 0) {
    if (size > end - mark) fail_at_the_end();
    vacant = is_vacant(mark, size);
    if (vacant < 0) return 0;
  }
  for (size_t at = 0; at < size; at += STRIDE) kinds[(mark + at - begin) / STRIDE] = kind + 1;
  lanes[kind] = (struct lane){mark, mark + size};
  __atomic_store_n(&mark, mark + size, __ATOMIC_RELEASE);
  return 1;
}

uintptr_t take_addresses(unsigned kind, size_t size, size_t alignment) {
  struct lane* lane = &lanes[kind];
  if (round_up(lane->next, alignment) + size > lane->end &&
      !extend(kind, round_up(size + (alignment > STRIDE ? alignment : 0), STRIDE))) {
    return 0;
  }
  lane->next = round_up(lane->next, alignment) + size;
  return lane->next - size;
}

int is_below_mark(uintptr_t address) {
  return address >= begin && address < __atomic_load_n(&mark, __ATOMIC_ACQUIRE);
}

unsigned kind_at(uintptr_t address) {
  const unsigned kind = is_below_mark(address) ? kinds[(address - begin) / STRIDE] : 0;
  return kind == 0 ? KIND_FOREIGN : kind - 1;
}

int was_taken(uintptr_t address) {
  const struct lane* lane = &lanes[kind_at(address)];
  return address < lane->next;
}

uintptr_t step_at(uintptr_t address, size_t pitch) { return address - (address % STRIDE % pitch); }
