// What BASTION's monitor knows about any ISA that follows the kernel's generic ABI.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

enum { FOREIGN_CALL_BIT = 0 };

static inline uintptr_t traced_link(const uintptr_t* words) { return words[TRACED_LINK]; }

// By the time that a tracer hears of a signal, the result has replaced the call's first argument.
static inline int restart_unless_handled(const uintptr_t* words) {
  (void)words;
  return 0;
}
