// The guest runtime's assembly on aarch64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"

.macro each_pair operation
  \operation x0, x1, [sp]
  \operation x2, x3, [sp, 16]
  \operation x4, x5, [sp, 32]
  \operation x6, x7, [sp, 48]
  \operation x8, x9, [sp, 64]
  \operation x10, x11, [sp, 80]
  \operation x12, x13, [sp, 96]
  \operation x14, x15, [sp, 112]
  \operation x17, x30, [sp, 128]
.endm

// Calls the function in x16. The caller has saved x16 and x30.
function call_with_saved_registers
  sub sp, sp, 160
  each_pair stp
  mrs x0, nzcv
  str x0, [sp, 144]
  mov x0, sp
  blr x16
  ldr x0, [sp, 144]
  msr nzcv, x0
  each_pair ldp
  add sp, sp, 160
  ret

// The kernel passes the last two arguments only with SA_SIGINFO, but always builds the frame.
function signal_entry
  bti c
  mov x1, sp
  add x2, sp, 128
  b on_signal

// Calls the handler in x3. An unwinder goes from here straight to the interrupted code. The program
// counter has no column that all unwinders accept, so it borrows that of x17, which none restores.
function call_handler
  .cfi_startproc
  .cfi_signal_frame
  .cfi_return_column 17
  stp x19, x30, [sp, -16]!
  mov x19, x2
  stack_pointer_in_context 19, 432
  .set number, 0
  .rept 31
  saved_in_context number, 19, (184 + 8 * number)
  .set number, number + 1
  .endr
  saved_in_context 17, 19, 440
  blr x3
  ldp x19, x30, [sp], 16
  ret
  .cfi_endproc
