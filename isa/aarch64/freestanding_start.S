// The entry point of a program without a C library: hands the kernel's stack to freestanding.c.
// SPDX-License-Identifier: MIT
  .section .text.freestanding_entry, "ax", @progbits
  .weak _start
  .type _start, @function
  .p2align 2
_start:
  .cfi_startproc
  .cfi_undefined x30
  mov x29, #0
  mov x0, sp
  bl __freestanding_start
  brk #0
  .cfi_endproc
  .size _start, . - _start
