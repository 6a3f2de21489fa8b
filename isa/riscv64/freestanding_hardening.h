// Where compilers for riscv64 expect the secrets of their own defenses.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

#include "freestanding_syscall.h"

// Its register differs between versions of clang, and has other uses in each.
enum { HAS_SHADOW_CALL_STACK = 0 };

static inline void set_shadow_call_stack(long start) { (void)start; }

// Code reads __stack_chk_guard itself.
static inline void publish_canary(uintptr_t canary) { (void)canary; }
