// Keeps the program's floating-point state from a plugin with a C library, on riscv64. See
// plugin_gates.h. Plugins are built for RV64GC, so they leave the V extension's registers alone.
// SPDX-License-Identifier: MIT
#include "isa/plugin_gates.h"

#define STATUS 256

.macro function name
  .globl \name
  .hidden \name
  .type \name, @function
  .p2align 2
\name:
.endm

.macro each_register operation, area
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  \operation f\n, 8*\n(\area)
  .endr
.endm
.macro each_preserved operation
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11
  \operation fs\n, 8*\n(sp)
  .endr
.endm
.macro restore area
  each_register fld, \area
  ld t1, STATUS(\area)
  fscsr t1
.endm

  .text
function rewritelab_saving_vectors
  addi sp, sp, -272
  sd ra, 264(sp)
  each_register fsd, sp
  fscsr t1, zero
  sd t1, STATUS(sp)
  mv t1, a2
  mv a2, sp
  jalr t1
  restore sp
  ld ra, 264(sp)
  addi sp, sp, 272
  ret

function rewritelab_restoring_vectors
  addi sp, sp, -112
  sd ra, 104(sp)
  each_preserved fsd
  frcsr t1
  sd t1, 96(sp)
  restore a2
  jalr a1
  ld t1, 96(sp)
  fscsr t1
  each_preserved fld
  ld ra, 104(sp)
  addi sp, sp, 112
  ret

// t2 is a nested function's chain.
.macro each_argument operation
  .irp n, 0,1,2,3,4,5,6,7
  \operation a\n, GATE_REGISTERS+8*\n(sp)
  .endr
  \operation t2, GATE_REGISTERS+64(sp)
.endm
.macro call_with_frame body
  each_argument sd
  mv a0, sp
  lla a2, \body
  call rewritelab_saving_vectors
  mv t1, a0
  each_argument ld
.endm

  .section .text.rewritelab_gates, "ax", @progbits
  .option push
  .option norvc
  .option norelax
function rewritelab_gates
  .set number, 0
  .rept GATES
  addi t1, zero, number
  j pass_gate
  .zero GATE_SIZE - 8
  .set number, number + 1
  .endr
  .option pop

pass_gate:
  mv t3, sp
  addi sp, sp, -(GATE_FRAME_SIZE + 16)
  sd ra, GATE_FRAME_SIZE(sp)
  sd t1, GATE_NUMBER(sp)
  sd t3, GATE_STACKED(sp)
  call_with_frame rewritelab_open_gate
  jalr t1
  call_with_frame rewritelab_close_gate
  ld ra, GATE_FRAME_SIZE(sp)
  addi sp, sp, GATE_FRAME_SIZE + 16
  ret

  .section .note.GNU-stack, "", @progbits
