// Where compilers for aarch64 expect the secrets of their own defenses.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

#include "freestanding_syscall.h"

enum { HAS_SHADOW_CALL_STACK = 1 };

static inline void set_shadow_call_stack(long start) {
  __asm__ volatile("mov x18, %0" : : "r"(start) : "x18");
}

// Code reads __stack_chk_guard itself.
static inline void publish_canary(uintptr_t canary) { (void)canary; }
