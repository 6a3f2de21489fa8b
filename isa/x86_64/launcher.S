// The first and the last instructions of aslr's launcher on x86_64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"

function launcher_entry
  endbr64
  mov %rsp, %rbx
  mov %rdx, %r12
  mov %rsp, %rdi
  mov %rdx, %rsi
  and $-16, %rsp
  call launch
  mov %rbx, %rsp
  mov %r12, %rdx
  jmp *%rax

// Maps nothing accessible over the launcher. Only the entry point stays in a register.
function leave_launcher, .last
  endbr64
  mov %rdx, %rbx
  mov %rcx, %rsp
  xor %edx, %edx
  mov $0x4032, %r10d  // MAP_UNRESERVED_MEMORY | MAP_AT_ADDRESS
  mov $-1, %r8
  xor %r9d, %r9d
  mov $9, %eax  // mmap
  syscall
  .irp name, rax, rcx, rsi, rdi, rbp, r8, r10, r11, r12, r13, r14, r15
  xor %\name, %\name
  .endr
  jmp *%rbx
