// The first and the last instructions of aslr's launcher on aarch64.
// SPDX-License-Identifier: MIT
#include "isa/unwind_rules.inc"

// Both leave by `ret`, which needs no BTI at its target.
function launcher_entry
  bti c
  mov x19, x0
  mov x1, x0
  mov x0, sp
  bl launch
  mov x16, x0
  mov x0, x19
  ret x16

// Maps nothing accessible over the launcher. Only the entry point stays in a register.
function leave_launcher, .last
  bti jc
  mov x16, x2
  mov sp, x3
  mov x2, 0
  mov x3, 0x4032  // MAP_UNRESERVED_MEMORY | MAP_AT_ADDRESS
  mov x4, -1
  mov x5, 0
  mov x8, 222  // mmap
  svc 0
  .irp number, 0,1,3,4,6,7,8,9,10,11,12,13,14,15,17,19,20,21,22,23,24,25,26,27,28,29,30
  mov x\number, 0
  .endr
  ret x16
