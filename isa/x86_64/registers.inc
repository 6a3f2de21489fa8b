// Macros for the assembly of the guest runtime and of the hook on x86_64.
// SPDX-License-Identifier: MIT

// In the order of a signal frame, from 16 bytes above the stack pointer on.
.macro save name, offset
  mov %\name, \offset(%rsp)
.endm
.macro restore name, offset
  mov \offset(%rsp), %\name
.endm
.macro each_register operation
  .set offset, 16
  .irp name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
  \operation \name, offset
  .set offset, offset + 8
  .endr
.endm

// Tells unwinders that the caller is the signal's context, which rbx points to.
.macro unwind_to_context
  stack_pointer_in_context 3, 160
  .set offset, 40
  .irp number, 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16
  saved_in_context \number, 3, offset
  .set offset, offset + 8
  .endr
.endm
