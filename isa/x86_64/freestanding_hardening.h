// Where compilers for x86_64 expect the secrets of their own defenses.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

#include "freestanding_syscall.h"

enum { HAS_SHADOW_CALL_STACK = 0 };

static inline void set_shadow_call_stack(long start) { (void)start; }

// Code reads it from the thread's control block, at %fs:0x28.
static inline void publish_canary(uintptr_t canary) {
  enum { ARCH_PRCTL = 158, ARCH_SET_FS = 0x1002, CANARY_WORD = 5 };
  static uintptr_t block[CANARY_WORD + 1];
  block[0] = (uintptr_t)block;
  block[CANARY_WORD] = canary;
  system_call(ARCH_PRCTL, ARCH_SET_FS, (long)block, 0);
}
