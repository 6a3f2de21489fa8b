// Macros that tell the C of syscall-hook about its assembly.
// SPDX-License-Identifier: MIT
#include "isa/hook_layout.h"
#include "isa/unwind_rules.inc"

.macro label name
  .globl \name
  .hidden \name
\name:
.endm

// From here on, the stack pointer lies `depth` bytes below the program's.
.macro phase depth, name
.Lphase\@:
  .pushsection .rodata.phases, "a"
  .short .Lphase\@ - hook_template, \depth, \name
  .popsection
.endm

// A function of the substitute vDSO. The ISA's `forward` makes the system call.
.macro vdso_function name, number
  .p2align 4
.Lvdso\@:
  .cfi_startproc
  forward \number
  .cfi_endproc
  .pushsection .rodata.vdso, "a"
.Lentry\@:
  .short .Lvdso\@ - hook_template, \number
  .ascii "\name"
  .skip 20 - (. - .Lentry\@)
  .popsection
.endm

.macro end_of_tables
  .pushsection .rodata.phases, "a"
  .short 0xffff, 0, PHASE_OUTSIDE
  .section .rodata.vdso, "a"
  .skip 20
  .popsection
.endm

.section .rodata.phases, "a"
.p2align 1
label hook_phases
.section .rodata.vdso, "a"
.p2align 1
label hook_vdso_functions
