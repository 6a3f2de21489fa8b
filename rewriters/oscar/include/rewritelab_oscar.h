// Lets the defense `oscar` protect the objects of a program's own allocator.
//
//   char* pool = oscar_pool(size);            // memory to carve objects from
//   void* pointer = oscar_wrap(object, size); // hand this out, in place of `object`
//   void* object = oscar_unwrap(pointer);     // when it is freed; `pointer` faults from now on
//
// Without the defense, a pool is ordinary memory and the other two return their argument. Copy this
// file into your program. It needs no library and no symbols: each request is an madvise that the
// kernel would refuse, and that the defense answers inside the process.
// SPDX-License-Identifier: MIT
#pragma once

enum { OSCAR_POOL = 0x4f534300, OSCAR_WRAP, OSCAR_UNWRAP };
enum { OSCAR_NO_POOL = 1 };

#ifndef OSCAR_REQUESTS_ONLY
#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// -1 without the defense.
static inline long oscar_ask(long request, void* address, size_t size, void* caller) {
  static int is_absent;
  if (__atomic_load_n(&is_absent, __ATOMIC_RELAXED)) return -1;
  const int error = errno;
  const long answer = syscall(SYS_madvise, address, size, request, caller);
  errno = error;
  // qemu-user takes any advice, and gives 0.
  if (answer == -1 || answer == 0) __atomic_store_n(&is_absent, 1, __ATOMIC_RELAXED);
  return answer == 0 ? -1 : answer;
}

// Zeroed memory that is never given back. Null if there is none.
static inline void* oscar_pool(size_t size) {
  const long answer = oscar_ask(OSCAR_POOL, NULL, size, NULL);
  if (answer != -1) return answer == OSCAR_NO_POOL ? NULL : (void*)answer;
  void* pool = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pool == MAP_FAILED ? NULL : pool;
}

// A stop names the caller of the function that these two are used in.
__attribute__((always_inline)) static inline void* oscar_wrap(void* object, size_t size) {
  const long answer = oscar_ask(OSCAR_WRAP, object, size, __builtin_return_address(0));
  return answer == -1 ? object : (void*)answer;
}

__attribute__((always_inline)) static inline void* oscar_unwrap(void* pointer) {
  const long answer = oscar_ask(OSCAR_UNWRAP, pointer, 0, __builtin_return_address(0));
  return answer == -1 ? pointer : (void*)answer;
}
#endif
