// The entry point of a program without a C library: hands the kernel's stack to freestanding.c.
// SPDX-License-Identifier: MIT
  .section .text.freestanding_entry, "ax", @progbits
  .weak _start
  .type _start, @function
  .p2align 2
_start:
  .cfi_startproc
  .cfi_undefined ra
  li s0, 0
  mv a0, sp
  call __freestanding_start
  unimp
  .cfi_endproc
  .size _start, . - _start
