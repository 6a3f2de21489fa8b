// What the guest runtime knows about any ISA that follows the kernel's generic ABI.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

enum {
  SYSCALL_WRITE = 64,
  SYSCALL_EXIT_GROUP = 94,
  SYSCALL_TGKILL = 131,
  SYSCALL_RT_SIGACTION = 134,
  SYSCALL_RT_SIGPROCMASK = 135,
  SYSCALL_GETPID = 172,
  SYSCALL_GETTID = 178,
  SYSCALL_MMAP = 222,
  SYSCALL_GETRANDOM = 278,
};

#define ANY_STACK_ALIGNMENT

struct saved_registers {
  long arguments[6];
};

static inline void set_result(struct saved_registers* registers, long result) {
  registers->arguments[0] = result;
}

// No register is set aside for it: hooks load the base from memory.
static inline void use_mirror(uintptr_t base) { (void)base; }
