// What BASTION's monitor knows about a stopped thread on aarch64.
// SPDX-License-Identifier: MIT
#pragma once

#define NATIVE_ABI 0xc00000b7U

// Places in the set of general registers that ptrace gives.
enum { TRACED_WORDS = 34, TRACED_FP = 29, TRACED_RESULT = 0, TRACED_PC = 32, TRACED_SP = 31 };
enum { TRACED_LINK = 30, TRACED_NUMBER = 8 };
// The kernel has copied the call's number to a set of its own by then: NT_ARM_SYSTEM_CALL.
enum { NUMBER_SET = 0x404 };

#include "isa/generic_monitor.h"
