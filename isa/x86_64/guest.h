// What the guest runtime knows about Linux on x86_64.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

enum {
  SYSCALL_WRITE = 1,
  SYSCALL_MMAP = 9,
  SYSCALL_RT_SIGACTION = 13,
  SYSCALL_RT_SIGPROCMASK = 14,
  SYSCALL_GETPID = 39,
  SYSCALL_ARCH_PRCTL = 158,
  SYSCALL_GETTID = 186,
  SYSCALL_EXIT_GROUP = 231,
  SYSCALL_TGKILL = 234,
  SYSCALL_GETRANDOM = 318,
};

// Checks fail at any depth, and qemu-user enters signal handlers misaligned.
#define ANY_STACK_ALIGNMENT __attribute__((force_align_arg_pointer))

struct saved_registers {
  long arguments[6];
  long others[5];
  long rax;
};

struct signal_action {
  uintptr_t handler, flags, restorer, mask;
};

struct signal_context {
  uintptr_t before[20];
  uintptr_t sp, pc;
};

static inline void set_result(struct saved_registers* registers, long result) {
  registers->rax = result;
}

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d;
  register long r8 __asm__("r8") = e;
  register long r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

// New threads and forked children inherit the gs segment.
static inline void use_mirror(uintptr_t base) {
  enum { SET_GS = 0x1001 };
  system_call(SYSCALL_ARCH_PRCTL, SET_GS, (long)base, 0, 0, 0, 0);
}
