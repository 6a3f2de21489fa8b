// Chooses random addresses. Each has random bytes of its own, so that none tells of another.
// SPDX-License-Identifier: MIT
#include "rewriters/aslr/launcher/launcher.h"

// For a kernel with 39-bit addresses.
#define NARROW_START (UINT64_C(32) << 30)
#define NARROW_END (UINT64_C(160) << 30)
// It counts against `ulimit -v`, and qemu-user keeps a record of each page.
#define LARGEST_SHIFT (UINT64_C(256) << 20)

static uint64_t random_number(void) {
  enum { RANDOM_BYTES = 11 };  // an odd size, which no program asks for
  uint64_t random[2] = {0};
  if (system_call(SYSCALL_GETRANDOM, (long)random, RANDOM_BYTES, 0, 0, 0, 0) != RANDOM_BYTES) {
    give_up("the kernel gave no random bytes", "");
  }
  return random[0];
}

static long reserve(uintptr_t wish, size_t size) {
  return system_call(SYSCALL_MMAP, (long)wish, (long)size, PROTECT_NONE, MAP_UNRESERVED_MEMORY, -1,
                     0);
}

uintptr_t reserve_anywhere(size_t size, uintptr_t alignment) {
  enum { WIDE_TRIES = 8, TRIES = 64 };
  for (uint64_t attempt = 0; attempt < TRIES; ++attempt) {
    const uint64_t start = attempt < WIDE_TRIES ? BASES_START : NARROW_START;
    const uint64_t end = attempt < WIDE_TRIES ? BASES_END : NARROW_END;
    // Even the same bytes again lead to another place.
    const uint64_t random = random_number() + (attempt << 32);
    const uintptr_t wish = (start + (random % (end - start))) & -alignment;
    const long mapped = reserve(wish, size);
    if ((uintptr_t)mapped == wish) return wish;
    if (!is_error(mapped)) system_call(SYSCALL_MUNMAP, mapped, (long)size, 0, 0, 0, 0);
  }
  give_up("cannot reserve addresses; raise ulimit -v", "");
}

uintptr_t choose_bias(const struct segment* segments, size_t count, uintptr_t alignment) {
  uintptr_t begin;
  const uintptr_t size = loaded_size(segments, count, alignment, &begin);
  return reserve_anywhere(size, alignment) - begin;
}

void shift_later_mappings(uintptr_t page) {
  if (is_error(reserve(0, page + ((random_number() % LARGEST_SHIFT) & -page)))) {
    give_up("cannot reserve addresses; raise ulimit -v", "");
  }
}
