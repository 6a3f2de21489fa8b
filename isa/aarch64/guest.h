// What the guest runtime knows about Linux on aarch64.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

#include "isa/generic_guest.h"

struct signal_action {
  uintptr_t handler, flags, restorer, mask;
};

struct signal_context {
  uintptr_t before[54];
  uintptr_t sp, pc;
};

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = a;
  register long x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c;
  register long x3 __asm__("x3") = d;
  register long x4 __asm__("x4") = e;
  register long x5 __asm__("x5") = f;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}
