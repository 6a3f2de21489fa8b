// What the traditional shadow stack's runtime knows about aarch64.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"

enum { FIRST_STUB_REGISTER = 12, TAG_REGISTER = 16, ADDRESS_REGISTER = 17, FUNCTION_REGISTER = 16 };
// Where compact_signal_entry keeps the signal, and what it needs besides: x18, x29 and x30.
enum { KEEPER_REGISTER = 19, ENTRY_REGISTERS = 1 << 18 | 3 << 29 };

#include "isa/generic_compact_guest.h"

static inline uintptr_t thread_pointer(void) {
  uintptr_t pointer;
  __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
  return pointer;
}

// Returns to the thunk, which restores every register, and clears the stack on the way. A signal
// could not clear what lay below the stack pointer.
#define RETURN_WITHOUT_TRACE(registers)                       \
  __asm__ volatile(                                           \
      "mov x9, sp; 1: str xzr, [x9], 8; cmp x9, %0; b.lo 1b;" \
      "mov sp, %0; ret %1" ::"r"(registers),                  \
      "r"(__builtin_return_address(0))                        \
      : "x9", "cc", "memory")
