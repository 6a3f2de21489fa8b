// What -fstack-protector needs of a C library, for a program that has none.
// SPDX-License-Identifier: MIT
#include <stdint.h>

#include "freestanding.h"
#include "freestanding_hardening.h"

enum { STDERR = 2, FIRST_BYTE = 0xff };

__attribute__((weak)) uintptr_t __stack_chk_guard;

// As in glibc, the first byte is zero, so that no string runs across the canary.
__attribute__((constructor)) static void choose_canary(void) {
  system_call(SYSCALL_GETRANDOM, (long)&__stack_chk_guard, sizeof __stack_chk_guard, 0);
  __stack_chk_guard &= ~(uintptr_t)FIRST_BYTE;
  publish_canary(__stack_chk_guard);
}

// It traps where glibc aborts: a victim under a blind attack must have no `kill` to stray into.
__attribute__((weak, noreturn)) void __stack_chk_fail(void) {
  static const char message[] = "*** stack smashing detected ***: terminated\n";
  write(STDERR, message, sizeof message - 1);
  __builtin_trap();
}
