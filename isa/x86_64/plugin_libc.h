// The thread pointer on x86_64, and the features that plugin_libc.S asks about.
// SPDX-License-Identifier: MIT
#pragma once

#include <cpuid.h>

#include "guest.h"
#include "isa/plugin_gates.h"

enum { SYSTEM_CALL_SIZE = 2 };

extern __attribute__((visibility("hidden"))) struct {
  uint32_t components;  // those to save by xsave, other than SSE; none means fxsave
  uint8_t tells_use, has_base_instructions;
} rewritelab_features;

static inline void detect_features(unsigned long capabilities, unsigned long capabilities2) {
  // Protection keys are left out, since a system call may change them. No compiler uses AMX
  // unasked.
  enum { X87_AVX_AND_AVX512 = 0xe5, KERNEL_ALLOWS_FSGSBASE = 2, XGETBV_TELLS_USE = 4 };
  (void)capabilities;
  rewritelab_features.has_base_instructions = (capabilities2 & KERNEL_ALLOWS_FSGSBASE) != 0;
  unsigned a, b, c, d;
  __cpuid(1, a, b, c, d);
  if (!(c & bit_OSXSAVE)) return;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  rewritelab_features.components = a & X87_AVX_AND_AVX512;
  __cpuid_count(13, 1, a, b, c, d);
  rewritelab_features.tells_use = (a & XGETBV_TELLS_USE) != 0;
}

static inline uintptr_t thread_pointer(void) {
  enum { GET_FS = 0x1003 };
  uintptr_t value = 0;
  if (rewritelab_features.has_base_instructions) {
    __asm__ volatile("rdfsbase %0" : "=r"(value));
  } else {
    system_call(SYSCALL_ARCH_PRCTL, GET_FS, (long)&value, 0, 0, 0, 0);
  }
  return value;
}

static inline void set_thread_pointer(uintptr_t value) {
  enum { SET_FS = 0x1002 };
  if (rewritelab_features.has_base_instructions) {
    __asm__ volatile("wrfsbase %0" : : "r"(value) : "memory");
  } else {
    system_call(SYSCALL_ARCH_PRCTL, SET_FS, (long)value, 0, 0, 0, 0);
  }
}
