// The guest runtime's assembly on riscv64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"

.macro each_register operation
  .set offset, 0
  .irp name, a0, a1, a2, a3, a4, a5, a6, a7, t0, t2, t3, t4, t5, t6, ra
  \operation \name, offset(sp)
  .set offset, offset + 8
  .endr
.endm

// Calls the function in t1. The caller has saved t1 and ra.
function call_with_saved_registers
  addi sp, sp, -128
  each_register sd
  mv a0, sp
  jalr t1
  each_register ld
  addi sp, sp, 128
  ret

function signal_entry
  j on_signal

// Calls the handler in a3. An unwinder goes from here straight to the interrupted code. The program
// counter has no column that all unwinders accept, so it borrows that of t6, which none restores.
function call_handler
  .cfi_startproc
  .cfi_signal_frame
  .cfi_return_column 31
  addi sp, sp, -16
  sd s1, 0(sp)
  sd ra, 8(sp)
  mv s1, a2
  stack_pointer_in_context 9, 192
  .set number, 1
  .rept 30
  saved_in_context number, 9, (176 + 8 * number)
  .set number, number + 1
  .endr
  saved_in_context 31, 9, 176
  jalr a3
  ld s1, 0(sp)
  ld ra, 8(sp)
  addi sp, sp, 16
  ret
  .cfi_endproc
