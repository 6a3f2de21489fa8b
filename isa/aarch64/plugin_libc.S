// Keeps the program's vector state from a plugin with a C library, on aarch64. See plugin_gates.h.
//
// A write to a q register clears the rest of its z register, so SVE state is saved even though the
// C library has no SVE code. The q registers are kept apart too, for a prctl that changes the
// vector length: they are all that the kernel keeps then.
// SPDX-License-Identifier: MIT
#include "isa/plugin_gates.h"

#define STATUS 512
#define CONTROL 520
#define LENGTH 528  // of a z register; 0 without SVE
#define SCALABLE 544

  .arch_extension sve

.macro function name
  .globl \name
  .hidden \name
  .type \name, %function
  .p2align 4
\name:
.endm

// Writing FPCR stalls some processors.
.macro set_control value
  mrs x10, fpcr
  cmp x10, \value
  b.eq 9f
  msr fpcr, \value
9:
.endm

.macro each_quad operation
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  \operation q\n, [x19, 16 * \n]
  .endr
.endm

// Leaves the address of the predicates in x9. FFR comes after them.
.macro each_scalable operation
  add x9, x19, SCALABLE
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  \operation z\n, [x9, \n, mul vl]
  .endr
  addvl x9, x9, 16
  addvl x9, x9, 16
.endm
.macro each_predicate operation
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  \operation p\n, [x9, \n, mul vl]
  .endr
.endm

  .text
// From the area in x19. Spoils x9 and x10.
restore:
  ldr x9, [x19, STATUS]
  msr fpsr, x9
  ldr x9, [x19, CONTROL]
  set_control x9
  ldr x9, [x19, LENGTH]
  cbz x9, 1f
  rdvl x10, 1
  cmp x9, x10
  b.ne 1f
  each_scalable ldr
  ldr p0, [x9, 16, mul vl]
  wrffr p0.b
  each_predicate ldr
  ret
1:
  each_quad ldr
  ret

function rewritelab_saving_vectors
  stp x29, x30, [sp, -32]!
  mov x29, sp
  str x19, [sp, 16]
  adrp x11, rewritelab_has_sve
  ldrb w11, [x11, :lo12:rewritelab_has_sve]
  cbz x11, 1f
  rdvl x11, 1
  addvl sp, sp, -32
  addvl sp, sp, -3
1:
  sub sp, sp, SCALABLE
  mov x19, sp
  each_quad str
  mrs x9, fpsr
  str x9, [x19, STATUS]
  mrs x9, fpcr
  str x9, [x19, CONTROL]
  str x11, [x19, LENGTH]
  cbz x11, 2f
  each_scalable str
  each_predicate str
  rdffr p0.b
  str p0, [x9, 16, mul vl]
2:
  set_control xzr
  mov x9, x2
  mov x2, x19
  blr x9
  bl restore
  mov sp, x29
  ldr x19, [sp, 16]
  ldp x29, x30, [sp], 32
  ret

.macro each_preserved operation
  \operation x19, x20, [sp, 16]
  \operation d8, d9, [sp, 32]
  \operation d10, d11, [sp, 48]
  \operation d12, d13, [sp, 64]
  \operation d14, d15, [sp, 80]
.endm

function rewritelab_restoring_vectors
  stp x29, x30, [sp, -112]!
  mov x29, sp
  each_preserved stp
  mrs x20, fpcr
  mrs x9, fpsr
  str x9, [sp, 96]
  mov x19, x2
  bl restore
  blr x1
  set_control x20
  ldr x9, [sp, 96]
  msr fpsr, x9
  each_preserved ldp
  ldp x29, x30, [sp], 112
  ret

// x8 is the address for a large result, and x18 a nested function's chain.
.macro each_argument operation
  add x9, sp, GATE_REGISTERS
  \operation x0, x1, [x9]
  \operation x2, x3, [x9, 16]
  \operation x4, x5, [x9, 32]
  \operation x6, x7, [x9, 48]
  \operation x8, x18, [x9, 64]
.endm
.macro call_with_frame body
  each_argument stp
  mov x0, sp
  adrp x2, \body
  add x2, x2, :lo12:\body
  bl rewritelab_saving_vectors
  mov x16, x0
  each_argument ldp
.endm

  .section .text.rewritelab_gates, "ax", %progbits
function rewritelab_gates
  .set number, 0
  .rept GATES
  mov x16, number
  b pass_gate
  .balign GATE_SIZE
  .set number, number + 1
  .endr

pass_gate:
  mov x17, sp
  stp x29, x30, [sp, -16]!
  mov x29, sp
  sub sp, sp, GATE_FRAME_SIZE
  str x16, [sp, GATE_NUMBER]
  str x17, [sp, GATE_STACKED]
  call_with_frame rewritelab_open_gate
  blr x16
  call_with_frame rewritelab_close_gate
  mov sp, x29
  ldp x29, x30, [sp], 16
  ret

  .bss
  .globl rewritelab_has_sve
  .hidden rewritelab_has_sve
rewritelab_has_sve:
  .zero 1

  .section .note.GNU-stack, "", %progbits
