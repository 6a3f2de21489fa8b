// The entry point of a program without a C library: hands the kernel's stack to freestanding.c.
// SPDX-License-Identifier: MIT
  .section .text.freestanding_entry, "ax", @progbits
  .weak _start
  .type _start, @function
  .p2align 2
_start:
  .cfi_startproc
  .cfi_undefined rip
  xor %ebp, %ebp
  mov %rsp, %rdi
  and $-16, %rsp
  call __freestanding_start
  ud2
  .cfi_endproc
  .size _start, . - _start
