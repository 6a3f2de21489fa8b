// What BASTION's monitor knows about a stopped thread on x86_64.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

// As a filter sees the ABI. x32 has the same one, and sets a bit in the call's number.
#define NATIVE_ABI 0xc000003eU
enum { FOREIGN_CALL_BIT = 0x40000000 };

// Places in the set of general registers that ptrace gives.
enum { TRACED_WORDS = 27, TRACED_FP = 4, TRACED_RESULT = 10, TRACED_PC = 16, TRACED_SP = 19 };
enum { TRACED_NUMBER = 15 };
// If not 0, the set of registers that has the call's number instead.
enum { NUMBER_SET = 0 };

static inline uintptr_t traced_link(const uintptr_t* words) {
  (void)words;
  return 0;
}

// For a thread that is about to take a signal. If that has ended a call with EINTR, makes the call
// start again unless a handler runs, and returns true.
static inline int restart_unless_handled(uintptr_t* words) {
  enum { INTERRUPTED = -4, RESTARTS_WITHOUT_HANDLER = -514, CLOSE = 3 };
  const long number = (long)words[TRACED_NUMBER];
  if (number < 0 || number == CLOSE || (long)words[TRACED_RESULT] != INTERRUPTED) return 0;
  words[TRACED_RESULT] = RESTARTS_WITHOUT_HANDLER;
  return 1;
}
