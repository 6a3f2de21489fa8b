// The thread pointer on riscv64. gp needs no switch: plugins are linked without use of it.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"
#include "isa/plugin_gates.h"

enum { SYSTEM_CALL_SIZE = 4 };

static inline void detect_features(unsigned long capabilities, unsigned long capabilities2) {
  (void)capabilities, (void)capabilities2;
}

static inline uintptr_t thread_pointer(void) {
  uintptr_t value;
  __asm__ volatile("mv %0, tp" : "=r"(value));
  return value;
}

static inline void set_thread_pointer(uintptr_t value) {
  __asm__ volatile("mv tp, %0" : : "r"(value) : "memory");
}
