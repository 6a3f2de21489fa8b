// What each ISA's plugin_libc.S gives to plugins that have a C library, and what it needs.
// SPDX-License-Identifier: MIT
#pragma once

// A gate stands between a caller and a function of any signature. See `struct gate_frame`.
#define GATES 512
#define GATE_SIZE 16
#define GATE_REGISTERS 512
#define GATE_NUMBER 592
#define GATE_STACKED 600
#define GATE_FRAME_SIZE 704

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <stdint.h>

struct gate_frame {
  uint8_t copied[GATE_REGISTERS];  // where the function looks for its stack arguments
  uintptr_t registers[10];
  uintptr_t number;
  uintptr_t stacked;  // where the caller put them
  uintptr_t notes[12];
};
_Static_assert(offsetof(struct gate_frame, number) == GATE_NUMBER, "");
_Static_assert(offsetof(struct gate_frame, stacked) == GATE_STACKED, "");
_Static_assert(sizeof(struct gate_frame) == GATE_FRAME_SIZE, "");

#pragma GCC visibility push(hidden)
typedef long vector_user(void* first, void* second, void* vectors);

// Saves all vector and floating-point state, calls `body` in the default modes, and restores it.
long rewritelab_saving_vectors(void* first, void* second, vector_user* body);
// From within such a body: calls `body`, which uses general registers only, with the saved state.
long rewritelab_restoring_vectors(void* argument, long (*body)(void*), void* vectors);

extern const char rewritelab_gates[GATES][GATE_SIZE];
// Each gate calls these, with its frame. The first gives the function to call in between.
vector_user rewritelab_open_gate, rewritelab_close_gate;
#pragma GCC visibility pop
#endif
