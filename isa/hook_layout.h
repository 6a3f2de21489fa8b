// What the assembly of syscall-hook and its C agree on, for every ISA.
// SPDX-License-Identifier: MIT
#pragma once

// A trampoline ends with two addresses: of what it calls or jumps to, and of its description.
#define TRAMPOLINE_SIZE 64
#define TRAMPOLINE_TARGET 48
#define TRAMPOLINE_DETOUR 56

// A frame starts with a word of one-byte states, and a signal mask.
#define FRAME_HOLDS_MASK 0
#define FRAME_INTERRUPTED 1
#define FRAME_RESTARTS 2
#define FRAME_MASK 8

// A slot lies at the top of its own stack, and starts with the word by which it is claimed.
#define SLOT_NEXT 8
#define SLOT_FRAME 16
#define SLOT_SUSPENDED 24
#define SLOT_HINTS 256

#define RESULT_RESTART (-512)

// What a signal finds at each instruction on the way through the hook.
#define PHASE_OUTSIDE 0
#define PHASE_UNTOUCHED 1   // only the stack pointer has changed
#define PHASE_ENTERING 2    // and the link register, which the frame has
#define PHASE_BUSY 3        // the signal must wait
#define PHASE_PERFORMING 4  // the kernel has not done the call
#define PHASE_PERFORMED 5
#define PHASE_DONE 6     // the frame has the outcome, and the slot is free
#define PHASE_LEAVING 7  // as in ENTERING, after the call
