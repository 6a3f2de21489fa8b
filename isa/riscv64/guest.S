// The guest runtime's assembly on riscv64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"
#include "isa/riscv64/registers.inc"

.macro each_register operation
  \operation x1, 16(sp)
  .irp number, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, \
      27, 28, 29, 30, 31
  \operation x\number, (8 + 8 * \number)(sp)
  .endr
.endm

// Calls the function in t1. The caller has saved t1 and ra.
function call_with_saved_registers
  window -272, UNSAVED
  addi sp, sp, -272
  window 0, UNSAVED
  each_register sd
  sd zero, 8(sp)
  window 0, SAVED
  mv a0, sp
  not a1, sp
  sd a1, 0(sp)
  jalr t1
  li a0, 512
  jal scrub_stack
  sd zero, 0(sp)
  each_register ld
  addi sp, sp, 272
  window -272, RESTORED
  ret
  window 0, OUTSIDE

// Clears so many bytes below the stack pointer, and the registers that a call may change.
function scrub_stack
  sub a0, sp, a0
1:
  .irp offset, 0, 8, 16, 24, 32, 40, 48, 56
  sd zero, \offset(a0)
  .endr
  addi a0, a0, 64
  bltu a0, sp, 1b
  .irp name, a1, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6
  li \name, 0
  .endr
  ret

function hidden_address
  .option push
  .option norvc
  lui a0, 0
  addiw a0, a0, 0
  .option pop
  slli a0, a0, 16
  ret

// Clears the stack from the second argument up to the third, and resumes the frame in the first.
function leave_signal
  mv sp, a0
1:
  sd zero, 0(a1)
  addi a1, a1, 8
  bltu a1, a2, 1b
  li a7, 139
  ecall

function signal_entry
  j on_signal

// The signal may have come while these held a secret. The frame has them, and this never returns.
function live_signal_entry
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
  li s\number, 0
  .endr
  j on_live_signal

// Calls the handler in a3. An unwinder goes from here straight to the interrupted code.
function call_handler
  .cfi_startproc
  .cfi_signal_frame
  addi sp, sp, -16
  sd s1, 0(sp)
  sd ra, 8(sp)
  mv s1, a2
  unwind_to_context
  jalr a3
  ld s1, 0(sp)
  ld ra, 8(sp)
  addi sp, sp, 16
  ret
  .cfi_endproc
