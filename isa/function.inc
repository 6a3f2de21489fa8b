// Macros that name places in the guest runtime's assembly.
// SPDX-License-Identifier: MIT

.macro place name
  .globl \name
  .hidden \name
\name:
.endm

.macro function name, section=.text
  .section \section, "ax", %progbits
  .type \name, %function
  .p2align 4
  place \name
.endm
