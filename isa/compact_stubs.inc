// Lays out the traditional shadow stack's stubs, from an ISA's macro `stub`.
// SPDX-License-Identifier: MIT

// Describes the stubs from here on, in the terms of compact_layout.h.
.macro state flags
.Lstate\@:
  .pushsection .rodata.stubs, "a"
  .short .Lstate\@ - compact_stubs, \flags
  .popsection
.endm

.macro table_of_states
  .section .rodata.stubs, "a"
  .p2align 1
  .globl stub_states
  .hidden stub_states
stub_states:
.endm

.macro all_stubs
  table_of_states
  function compact_stubs, .text.stubs
  .irp operation, 0, 1, 2, 3, 4, 5, 9, 11, 13, 16, 17, 18, 19, 20, 21, 25, 27, 29
  function compact_stub_\operation, .text.stubs
  .set spilled, \operation & COMPACT_SPILLED  // which is also the size of that spill
  .set uses_address, \operation & (COMPACT_CHECKS | COMPACT_RESTORES)
  .set pushes, (\operation & (COMPACT_POPS | COMPACT_CHECKS | COMPACT_RESTORES)) == 0
  stub \operation
  .endr
  function compact_base, .text.stubs
  state STUB_END | STUB_FIRST
.endm
