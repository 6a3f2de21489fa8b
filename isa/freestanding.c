// Start-up and a few library functions for programs built without a C library. A static PIE has
// no loader, so it applies its own relocations. Every name is weak: a program may bring its own.
// SPDX-License-Identifier: MIT
#include "freestanding.h"

#include <stdint.h>

#include "freestanding_syscall.h"

#define WEAK __attribute__((weak))
#define FROM_LINKER extern __attribute__((visibility("hidden")))

enum { DT_NULL = 0, DT_RELA = 7, DT_RELASZ = 8 };

struct dynamic_entry {
  uint64_t tag, value;
};

struct relocation {
  uint64_t offset, type, addend;
};

typedef void (*constructor)(void);

FROM_LINKER char __ehdr_start[];
FROM_LINKER struct dynamic_entry _DYNAMIC[];
FROM_LINKER constructor __init_array_start[], __init_array_end[];

int main(int argc, char** argv, char** environment);

static void relocate(void) {
  uintptr_t base = (uintptr_t)__ehdr_start, table = 0, size = 0;
  for (const struct dynamic_entry* entry = _DYNAMIC; entry->tag != DT_NULL; entry++) {
    if (entry->tag == DT_RELA) table = entry->value;
    if (entry->tag == DT_RELASZ) size = entry->value;
  }
  const struct relocation* relocations = (const struct relocation*)(base + table);
  for (size_t i = 0; i < size / sizeof *relocations; i++) {
    if (relocations[i].type == RELOCATION_RELATIVE) {
      *(uintptr_t*)(base + relocations[i].offset) = base + relocations[i].addend;
    }
  }
}

__attribute__((noreturn)) void __freestanding_start(long* stack) {
  relocate();
  for (constructor* next = __init_array_start; next != __init_array_end; next++) (*next)();
  int argc = (int)stack[0];
  char** argv = (char**)(stack + 1);
  _exit(main(argc, argv, argv + argc + 1));
}

WEAK long read(int descriptor, void* data, size_t size) {
  return system_call(SYSCALL_READ, descriptor, (long)data, (long)size);
}

WEAK long write(int descriptor, const void* data, size_t size) {
  return system_call(SYSCALL_WRITE, descriptor, (long)data, (long)size);
}

WEAK void _exit(int status) {
  for (;;) system_call(SYSCALL_EXIT_GROUP, status, 0, 0);
}

WEAK void* memmove(void* to, const void* from, size_t size) {
  char* target = to;
  const char* source = from;
  if ((uintptr_t)to < (uintptr_t)from) {
    while (size--) *target++ = *source++;
  } else {
    while (size--) target[size] = source[size];
  }
  return to;
}

WEAK void* memcpy(void* to, const void* from, size_t size) { return memmove(to, from, size); }

WEAK void* memset(void* to, int byte, size_t size) {
  for (char* target = to; size--;) *target++ = (char)byte;
  return to;
}

WEAK int memcmp(const void* left, const void* right, size_t size) {
  for (const unsigned char *a = left, *b = right; size--; a++, b++) {
    if (*a != *b) return *a - *b;
  }
  return 0;
}

WEAK size_t strlen(const char* text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

WEAK int strcmp(const char* left, const char* right) {
  for (; *left && *left == *right; left++) right++;
  return (unsigned char)*left - (unsigned char)*right;
}
