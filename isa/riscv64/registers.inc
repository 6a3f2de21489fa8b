// Macros for the assembly of the guest runtime and of the hook on riscv64.
// SPDX-License-Identifier: MIT

// Tells unwinders that the caller is the signal's context, which s1 points to. The program
// counter has no column that all unwinders accept, so it borrows that of t6, which none restores.
.macro unwind_to_context
  .cfi_return_column 31
  stack_pointer_in_context 9, 192
  .set number, 1
  .rept 30
  saved_in_context number, 9, (176 + 8 * number)
  .set number, number + 1
  .endr
  saved_in_context 31, 9, 176
.endm
