// What the traditional shadow stack's runtime knows about riscv64.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"

// a2, t5, t6 and t1.
enum { FIRST_STUB_REGISTER = 11, TAG_REGISTER = 29, ADDRESS_REGISTER = 30, FUNCTION_REGISTER = 5 };
// Where compact_signal_entry keeps the signal, s1, and what it needs besides: ra, sp, gp and tp.
enum { KEEPER_REGISTER = 8, ENTRY_REGISTERS = 15 };

#include "isa/generic_compact_guest.h"

static inline uintptr_t thread_pointer(void) {
  uintptr_t pointer;
  __asm__ volatile("mv %0, tp" : "=r"(pointer));
  return pointer;
}

// Returns to the thunk, which restores every register, and clears the stack on the way. A signal
// could not clear what lay below the stack pointer.
#define RETURN_WITHOUT_TRACE(registers)                                \
  __asm__ volatile(                                                    \
      "mv t0, sp; 1: sd zero, 0(t0); addi t0, t0, 8; bltu t0, %0, 1b;" \
      "mv sp, %0; jr %1" ::"r"(registers),                             \
      "r"(__builtin_return_address(0))                                 \
      : "t0", "memory")
