// The first and the last instructions of aslr's launcher on riscv64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"

function launcher_entry
  mv s1, a0
  mv a1, a0
  mv a0, sp
  call launch
  mv t1, a0
  mv a0, s1
  jr t1

// Maps nothing accessible over the launcher. Only the entry point stays in a register.
function leave_launcher, .last
  mv t1, a2
  mv sp, a3
  li a2, 0
  li a3, 0x4032  // MAP_UNRESERVED_MEMORY | MAP_AT_ADDRESS
  li a4, -1
  li a5, 0
  li a7, 222  // mmap
  ecall
  .irp number, 1,5,7,8,9,10,11,13,14,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  li x\number, 0
  .endr
  jr t1
