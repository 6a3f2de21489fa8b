// The guest runtime's assembly on x86_64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"

// Calls the function in rax. The caller has stepped over the red zone and pushed its own rax.
function call_with_saved_registers
  pushf
  .irp name, rbx, r11, rcx, r9, r8, r10, rdx, rsi, rdi
  push %\name
  .endr
  cld
  mov %rsp, %rdi
  mov %rsp, %rbx
  and $-16, %rsp
  call *%rax
  mov %rbx, %rsp
  .irp name, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rbx
  pop %\name
  .endr
  popf
  ret

function signal_entry
  endbr64
  jmp on_signal

// Calls the handler in rcx. An unwinder goes from here straight to the interrupted code.
function call_handler
  .cfi_startproc
  .cfi_signal_frame
  push %rbx
  mov %rdx, %rbx
  stack_pointer_in_context 3, 160
  .set offset, 40
  .irp number, 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16
  saved_in_context \number, 3, offset
  .set offset, offset + 8
  .endr
  xor %eax, %eax
  call *%rcx
  pop %rbx
  ret
  .cfi_endproc
