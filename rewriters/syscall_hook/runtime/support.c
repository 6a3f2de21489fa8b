// Memory, text and the lock.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/runtime.h"

enum { SMALLEST_PAGE = 4096 };

static int is_locked;

uintptr_t map_memory(uintptr_t wish, size_t size) {
  const long memory = system_call(SYSCALL_MMAP, (long)wish, (long)size, PROTECT_READ_WRITE,
                                  MAP_UNRESERVED_MEMORY, -1, 0);
  if (is_error(memory)) fail("there is no memory left for the hook");
  return memory;
}

// Well away from the program's mappings, so that what it has unmapped stays unmapped.
void* allocate(size_t size) {
  const uintptr_t distance = UINT64_C(16) << 30;
  static uintptr_t lowest;
  if (lowest != 0) {
    const uintptr_t wish =
        __atomic_sub_fetch(&lowest, round_up(size, fixed.page), __ATOMIC_RELAXED);
    return (void*)map_memory(wish, size);
  }
  const uintptr_t first = map_memory(0, size);
  if (first > 4 * distance) lowest = first - distance;
  return (void*)first;
}

void release(uintptr_t begin, size_t size) {
  system_call(SYSCALL_MUNMAP, (long)begin, (long)size, 0, 0, 0, 0);
}

void* grow(void* array, size_t* capacity, size_t entry_size) {
  const size_t size = *capacity * entry_size;
  *capacity = size == 0 ? 1024 : 4 * *capacity;
  void* larger = memcpy(allocate(*capacity * entry_size), array, size);
  if (size != 0) release((uintptr_t)array, size);
  return larger;
}

// Of the calls that only read a word, qemu-user and every sandbox have this one.
int is_readable(uintptr_t address) {
  enum { COMPARE_AND_REQUEUE = 4 | 128 };
  return system_call(SYSCALL_FUTEX, (long)(address & -4UL), COMPARE_AND_REQUEUE, 0, 0,
                     (long)&is_locked, 0) != BAD_ADDRESS;
}

size_t read_program(void* to, uintptr_t from, size_t size) {
  size_t done = 0;
  while (done < size && is_readable(from + done)) {
    size_t part = SMALLEST_PAGE - ((from + done) % SMALLEST_PAGE);
    if (part > size - done) part = size - done;
    memcpy((char*)to + done, (const void*)(from + done), part);
    done += part;
  }
  return done;
}

int same_bytes(const void* first, const void* second, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    if (((const uint8_t*)first)[i] != ((const uint8_t*)second)[i]) return 0;
  }
  return 1;
}

const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix != 0; ++prefix, ++text) {
    if (*prefix != *text) return NULL;
  }
  return text;
}

void lock(void) { take_lock(&is_locked); }
void unlock(void) { release_lock(&is_locked); }
