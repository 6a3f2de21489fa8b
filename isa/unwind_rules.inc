// DWARF rules for a signal frame. `base` is the register, by its DWARF number, that points to the
// kernel's saved context.
// SPDX-License-Identifier: MIT

.macro saved_in_context number, base, offset
  .cfi_escape 0x10, \number, 3, 0x70 + \base, ((\offset) & 0x7f) | 0x80, (\offset) >> 7
.endm

.macro stack_pointer_in_context base, offset
  .cfi_escape 0x0f, 4, 0x70 + \base, ((\offset) & 0x7f) | 0x80, (\offset) >> 7, 0x06
.endm

.macro function name
  .text
  .globl \name
  .hidden \name
  .type \name, %function
  .p2align 4
\name:
.endm
