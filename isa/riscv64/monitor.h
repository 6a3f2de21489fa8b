// What BASTION's monitor knows about a stopped thread on riscv64.
// SPDX-License-Identifier: MIT
#pragma once

#define NATIVE_ABI 0xc00000f3U

// Places in the set of general registers that ptrace gives. The pc stands in for x0.
enum { TRACED_WORDS = 32, TRACED_FP = 8, TRACED_RESULT = 10, TRACED_PC = 0, TRACED_SP = 2 };
enum { TRACED_LINK = 1, TRACED_NUMBER = 17 };
enum { NUMBER_SET = 0 };

#include "isa/generic_monitor.h"
