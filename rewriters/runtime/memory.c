// What a C library would do for memory. The compiler calls the first two by itself.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

static int in_words(uintptr_t first, uintptr_t second, size_t size) {
  return (first | second | size) % sizeof(uint64_t) == 0;
}

void* memcpy(void* to, const void* from, size_t size) {
  typedef uint64_t __attribute__((may_alias)) word;
  if (in_words((uintptr_t)to, (uintptr_t)from, size)) {
    for (size_t i = 0; i < size / sizeof(word); ++i) ((word*)to)[i] = ((const word*)from)[i];
  } else {
    for (size_t i = 0; i < size; ++i) ((uint8_t*)to)[i] = ((const uint8_t*)from)[i];
  }
  return to;
}

void* memset(void* to, int byte, size_t size) {
  typedef uint64_t __attribute__((may_alias)) word;
  if (in_words((uintptr_t)to, 0, size)) {
    for (size_t i = 0; i < size / sizeof(word); ++i)
      ((word*)to)[i] = (uint8_t)byte * (UINT64_MAX / 255);
  } else {
    for (size_t i = 0; i < size; ++i) ((uint8_t*)to)[i] = byte;
  }
  return to;
}

void protect(uintptr_t begin, uintptr_t end, int protection) {
  if (begin < end &&
      system_call(SYSCALL_MPROTECT, (long)begin, (long)(end - begin), protection, 0, 0, 0) != 0) {
    fail("the kernel does not let it change its own code");
  }
}
