// The guest runtime's assembly on x86_64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"
#include "isa/x86_64/registers.inc"

// Calls the function in rax. The caller has stepped over the red zone and pushed its own rax.
function call_with_saved_registers
  window -160, UNSAVED
  pushf
  window -152, UNSAVED
  lea -152(%rsp), %rsp
  window 0, UNSAVED
  each_register save
  movq $0, 8(%rsp)
  window 0, SAVED
  mov %rsp, %rdi
  mov %rsp, %rbx
  mov %rsp, %rcx
  not %rcx
  mov %rcx, (%rsp)
  window 0, BURIED
  cld
  and $-16, %rsp
  call *%rax
  mov $512, %edi
  call scrub_stack
  mov %rbx, %rsp
  window 0, SAVED
  movq $0, (%rsp)
  pushq 152(%rsp)
  window 8, SAVED
  popf
  window 0, SAVED
  each_register restore
  lea 160(%rsp), %rsp
  window -160, RESTORED
  ret
  window 0, OUTSIDE

// Clears so many bytes below the stack pointer, and the registers that a call may change.
function scrub_stack
  xor %eax, %eax
  neg %rdi
1:
  .irp offset, 0, 8, 16, 24, 32, 40, 48, 56
  mov %rax, \offset(%rsp, %rdi)
  .endr
  add $64, %rdi
  js 1b
  .irp name, ecx, edx, esi, r8d, r9d, r10d, r11d
  xor %\name, %\name
  .endr
  ret

function hidden_address
  movabs $0, %rax
  ret

// Clears the stack from the second argument up to the third, and resumes the frame in the first.
function leave_signal
  mov %rdi, %rsp
1:
  movq $0, (%rsi)
  add $8, %rsi
  cmp %rdx, %rsi
  jb 1b
  mov $15, %eax
  syscall

function signal_entry
  endbr64
  jmp on_signal

// The signal may have come while these held a secret. The frame has them, and this never returns.
function live_signal_entry
  endbr64
  .irp name, ebx, ebp, r12d, r13d, r14d, r15d
  xor %\name, %\name
  .endr
  jmp on_live_signal

// Calls the handler in rcx. An unwinder goes from here straight to the interrupted code.
function call_handler
  .cfi_startproc
  .cfi_signal_frame
  push %rbx
  mov %rdx, %rbx
  unwind_to_context
  xor %eax, %eax
  call *%rcx
  pop %rbx
  ret
  .cfi_endproc
