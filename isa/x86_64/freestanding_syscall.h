// What freestanding.c needs to know about Linux on x86_64.
// SPDX-License-Identifier: MIT
#pragma once

enum { SYSCALL_READ = 0, SYSCALL_WRITE = 1, SYSCALL_EXIT_GROUP = 231 };
enum { RELOCATION_RELATIVE = 8 };

static inline long system_call(long number, long first, long second, long third) {
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third)
                   : "rcx", "r11", "memory");
  return number;
}
