// The guest runtime's assembly on aarch64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"
#include "isa/aarch64/registers.inc"

.macro each_pair operation
  .irp pair, "x0, x1", "x2, x3", "x4, x5", "x6, x7", "x8, x9", "x10, x11", "x12, x13", "x14, x15", \
      "x16, x17", "x18, x19", "x20, x21", "x22, x23", "x24, x25", "x26, x27", "x28, x29"
  \operation \pair, [sp, offset]
  .set offset, offset + 16
  .endr
.endm

// Calls the function in x16. The caller has saved x16 and x30.
function call_with_saved_registers
  window -272, UNSAVED
  sub sp, sp, 272
  window 0, UNSAVED
  .set offset, 16
  each_pair stp
  stp xzr, xzr, [sp]
  str x30, [sp, 256]
  window 0, ALL_BUT_FLAGS
  mrs x0, nzcv
  str x0, [sp, 264]
  window 0, SAVED
  mov x0, sp
  mvn x1, x0
  str x1, [sp]
  blr x16
  mov x0, 512
  bl scrub_stack
  str xzr, [sp]
  ldp x30, x0, [sp, 256]
  msr nzcv, x0
  .set offset, 16
  each_pair ldp
  add sp, sp, 272
  window -272, RESTORED
  ret
  window 0, OUTSIDE

// Clears so many bytes below the stack pointer, and the registers that a call may change.
function scrub_stack
  sub x0, sp, x0
  mov x1, sp
1:
  .rept 4
  stp xzr, xzr, [x0], 16
  .endr
  cmp x0, x1
  b.lo 1b
  .irp number, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17
  mov x\number, 0
  .endr
  ret

function hidden_address
  movz x0, 0, lsl 32
  movk x0, 0, lsl 16
  ret

// Clears the stack from the second argument up to the third, and resumes the frame in the first.
function leave_signal
  mov sp, x0
1:
  str xzr, [x1], 8
  cmp x1, x2
  b.lo 1b
  mov x8, 139
  svc 0

// The kernel passes the last two arguments only with SA_SIGINFO, but always builds the frame.
function signal_entry
  bti c
  mov x1, sp
  add x2, sp, 128
  b on_signal

// The signal may have come while these held a secret. The frame has them, and this never returns.
function live_signal_entry
  bti c
  .irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
  mov x\number, 0
  .endr
  b on_live_signal

// Calls the handler in x3. An unwinder goes from here straight to the interrupted code.
function call_handler
  .cfi_startproc
  .cfi_signal_frame
  stp x19, x30, [sp, -16]!
  mov x19, x2
  unwind_to_context
  blr x3
  ldp x19, x30, [sp], 16
  ret
  .cfi_endproc
