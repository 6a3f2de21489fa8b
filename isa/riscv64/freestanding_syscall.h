// What freestanding.c needs to know about Linux on riscv64.
// SPDX-License-Identifier: MIT
#pragma once

enum { SYSCALL_READ = 63, SYSCALL_WRITE = 64, SYSCALL_EXIT_GROUP = 94 };
enum { RELOCATION_RELATIVE = 3 };

static inline long system_call(long number, long first, long second, long third) {
  register long a7 __asm__("a7") = number;
  register long a0 __asm__("a0") = first;
  register long a1 __asm__("a1") = second;
  register long a2 __asm__("a2") = third;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
  return a0;
}
