// The traditional shadow stack's assembly on riscv64. The stubs have an execute-only page to
// themselves, and the runtime writes the hidden address into them.
// SPDX-License-Identifier: MIT
#include "isa/compact_layout.h"
#include "isa/compact_stubs.inc"
#include "isa/function.inc"

.macro load_hidden_address to
  .option push
  .option norvc
  lui \to, 0
  addiw \to, \to, 0
  .option pop
  slli \to, \to, 16
.endm

// t5 has the tag and t6 the return address. Clears t5 to ask for the slow path.
.macro stub operation
  state STUB_UNFINISHED
  addi sp, sp, -STUB_FRAME_SIZE
  state STUB_UNFINISHED | STUB_FRAMED
  sd a2, 0(sp)
  sd a3, 8(sp)
  sd a4, 16(sp)
  sd a5, 24(sp)
  state STUB_UNFINISHED | STUB_FRAMED | STUB_WORKING | STUB_FIRST
  load_hidden_address a2
  srli a4, tp, COMPACT_COUNT_BITS
  xor a4, a4, tp
  srli a4, a4, 12
  slli a4, a4, 64 - COMPACT_COUNT_BITS
  srli a4, a4, 64 - COMPACT_COUNT_BITS - COMPACT_STRIDE_BITS
  add a2, a2, a4
  ld a5, COMPACT_TOP + 8(a2)
  bne a5, tp, 2f
  ld a4, COMPACT_TOP(a2)
  .if pushes
  addi a4, a4, COMPACT_ENTRY_SIZE
  srli a5, a4, COMPACT_LIMIT_BITS
  bnez a5, 2f
  add a3, a2, a4
  addi a5, sp, STUB_FRAME_SIZE + spilled
  sd a5, COMPACT_SP(a3)
  sd t6, COMPACT_ADDRESS(a3)
  sd t5, COMPACT_TAG(a3)
  sd a4, COMPACT_TOP(a2)
  .else
  add a3, a2, a4
  ld a5, COMPACT_SP(a3)
  addi a5, a5, -(STUB_FRAME_SIZE + spilled)
  unless_equal sp
  ld a5, COMPACT_TAG(a3)
  unless_equal t5
  .if \operation & COMPACT_CHECKS
  ld a5, COMPACT_ADDRESS(a3)
  bne a5, t6, 2f
  .elseif \operation & COMPACT_RESTORES
  ld t6, COMPACT_ADDRESS(a3)
  .endif
  .if \operation & COMPACT_POPS
  addi a4, a4, -COMPACT_ENTRY_SIZE
  sd a4, COMPACT_TOP(a2)
  .endif
  .endif
  state STUB_FRAMED | STUB_WORKING
  .if \operation & COMPACT_ZEROES
  sd zero, COMPACT_ADDRESS(a3)
  .endif
1:
  ld a2, 0(sp)
  ld a3, 8(sp)
  ld a4, 16(sp)
  ld a5, 24(sp)
  addi sp, sp, STUB_FRAME_SIZE
  state 0
  ret
  state STUB_UNFINISHED | STUB_FRAMED | STUB_WORKING
2:
  li t5, 0
  j 1b
.endm

// An exit that does not use the entry can do without one.
.macro unless_equal other
  .if uses_address
  bne a5, \other, 2f
  .else
  bne a5, \other, 1f
  .endif
.endm

all_stubs
  load_hidden_address a0
  ret

// Blocks all signals, and puts the mask that was in force into the context's first spare word.
function compact_signal_entry
  mv s1, a0
place compact_signal_kept
  li a0, 0
  lla a1, all_signals
  addi a2, sp, 128 + 8
  li a3, 8
  li a7, 135
  ecall
place compact_signal_blocked
  mv a0, s1
  mv a1, sp
  addi a2, sp, 128
  .irp number, 0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
  li s\number, 0
  .endr
  j on_compact_signal
