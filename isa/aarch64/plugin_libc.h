// The thread pointer on aarch64, and the feature that plugin_libc.S asks about.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"
#include "isa/plugin_gates.h"

enum { SYSTEM_CALL_SIZE = 4 };

extern __attribute__((visibility("hidden"))) uint8_t rewritelab_has_sve;

static inline void detect_features(unsigned long capabilities, unsigned long capabilities2) {
  enum { SVE = 1 << 22 };
  (void)capabilities2;
  rewritelab_has_sve = (capabilities & SVE) != 0;
}

static inline uintptr_t thread_pointer(void) {
  uintptr_t value;
  __asm__ volatile("mrs %0, tpidr_el0" : "=r"(value));
  return value;
}

static inline void set_thread_pointer(uintptr_t value) {
  __asm__ volatile("msr tpidr_el0, %0" : : "r"(value) : "memory");
}
