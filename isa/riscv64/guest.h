// What the guest runtime knows about Linux on riscv64.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

#include "isa/generic_guest.h"

struct signal_action {
  uintptr_t handler, flags, mask;
};

struct signal_context {
  uintptr_t before[22];
  uintptr_t pc, ra, sp;
};

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long a7 __asm__("a7") = number;
  register long a0 __asm__("a0") = a;
  register long a1 __asm__("a1") = b;
  register long a2 __asm__("a2") = c;
  register long a3 __asm__("a3") = d;
  register long a4 __asm__("a4") = e;
  register long a5 __asm__("a5") = f;
  __asm__ volatile("ecall"
                   : "+r"(a0)
                   : "r"(a7), "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5)
                   : "memory");
  return a0;
}
