// The traditional shadow stack's assembly on aarch64. The stubs have an execute-only page to
// themselves, and the runtime writes the hidden address into them. They leave the flags alone.
// SPDX-License-Identifier: MIT
#include "isa/compact_layout.h"
#include "isa/compact_stubs.inc"
#include "isa/function.inc"

// x16 has the tag and x17 the return address. Clears x16 to ask for the slow path.
.macro stub operation
  state STUB_UNFINISHED
  stp x12, x13, [sp, -STUB_FRAME_SIZE]!
  state STUB_UNFINISHED | STUB_FRAMED
  stp x14, x15, [sp, 16]
  state STUB_UNFINISHED | STUB_FRAMED | STUB_WORKING | STUB_FIRST
  movz x12, 0, lsl 32
  movk x12, 0, lsl 16
  mrs x13, tpidr_el0
  eor x14, x13, x13, lsr COMPACT_COUNT_BITS
  ubfx x14, x14, 12, COMPACT_COUNT_BITS
  add x12, x12, x14, lsl COMPACT_STRIDE_BITS
  ldp x14, x15, [x12, COMPACT_TOP]
  eor x15, x15, x13
  cbnz x15, 2f
  .if pushes
  add x14, x14, COMPACT_ENTRY_SIZE
  tbnz x14, COMPACT_LIMIT_BITS, 2f
  add x13, x12, x14
  add x15, sp, STUB_FRAME_SIZE + spilled
  stp x15, x17, [x13]
  str x16, [x13, COMPACT_TAG]
  str x14, [x12, COMPACT_TOP]
  .else
  add x13, x12, x14
  ldr x15, [x13, COMPACT_SP]
  sub x15, sp, x15
  add x15, x15, STUB_FRAME_SIZE + spilled
  unless_zero
  ldr x15, [x13, COMPACT_TAG]
  eor x15, x15, x16
  unless_zero
  .if \operation & COMPACT_CHECKS
  ldr x15, [x13, COMPACT_ADDRESS]
  eor x15, x15, x17
  cbnz x15, 2f
  .elseif \operation & COMPACT_RESTORES
  ldr x17, [x13, COMPACT_ADDRESS]
  .endif
  .if \operation & COMPACT_POPS
  sub x14, x14, COMPACT_ENTRY_SIZE
  str x14, [x12, COMPACT_TOP]
  .endif
  .endif
  state STUB_FRAMED | STUB_WORKING
  .if \operation & COMPACT_ZEROES
  str xzr, [x13, COMPACT_ADDRESS]
  .endif
1:
  ldp x14, x15, [sp, 16]
  ldp x12, x13, [sp], STUB_FRAME_SIZE
  state 0
  ret
  state STUB_UNFINISHED | STUB_FRAMED | STUB_WORKING
2:
  mov x16, 0
  b 1b
.endm

// An exit that does not use the entry can do without one.
.macro unless_zero
  .if uses_address
  cbnz x15, 2f
  .else
  cbnz x15, 1f
  .endif
.endm

all_stubs
  movz x0, 0, lsl 32
  movk x0, 0, lsl 16
  ret

// Blocks all signals, and puts the mask that was in force into the context's first spare word.
function compact_signal_entry
  bti c
  mov x19, x0
place compact_signal_kept
  mov x0, 0
  adrp x1, all_signals
  add x1, x1, :lo12:all_signals
  add x2, sp, 128 + 8
  mov x3, 8
  mov x8, 135
  svc 0
place compact_signal_blocked
  mov x0, x19
  mov x1, sp
  add x2, sp, 128
  .irp number, 20, 21, 22, 23, 24, 25, 26, 27, 28
  mov x\number, 0
  .endr
  b on_compact_signal
