// The traditional shadow stack's layout, as inserted code, assembly and the guest runtime know it.
// SPDX-License-Identifier: MIT
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): assembly reads these too

// An entry. A thread's stack starts with a header of the same size, whose first word is zero.
#define COMPACT_SP 0
#define COMPACT_ADDRESS 8
#define COMPACT_TAG 16
#define COMPACT_ENTRY_SIZE 24
#define COMPACT_TOP 8  // in the header: the newest entry's offset, and then the owner

// Entries start below 1 << COMPACT_LIMIT_BITS.
#define COMPACT_LIMIT_BITS 17
#define COMPACT_STRIDE_BITS 18
#define COMPACT_COUNT_BITS 13
// Where a stack has its own address, and then that of the first stack.
#define COMPACT_SELF ((1 << COMPACT_LIMIT_BITS) + 64)

// What to do. With none of the first three, it is a push.
#define COMPACT_POPS 1
#define COMPACT_CHECKS 2
#define COMPACT_RESTORES 4
#define COMPACT_ZEROES 8
#define COMPACT_SPILLED 16  // the inserted code has moved the stack pointer
// These two are for the slow path alone.
#define COMPACT_ANY_TAG 32  // the entry may be that of another piece of the function
#define COMPACT_TIDY 64     // the function never leaves an entry behind
// The slow path gets them above the tag.
#define COMPACT_TAG_BITS 24

// The state of a stub, for a signal that interrupts it.
#define STUB_FRAMED 1
#define STUB_WORKING 2     // the program's registers are in the frame
#define STUB_UNFINISHED 4  // it has changed nothing yet
#define STUB_FIRST 8       // the hidden address goes here
#define STUB_END 16
#define STUB_FRAME_SIZE 32

// NOLINTEND(modernize-macro-to-enum)
