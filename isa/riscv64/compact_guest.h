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
