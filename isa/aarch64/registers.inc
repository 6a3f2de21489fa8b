// Macros for the assembly of the guest runtime and of the hook on aarch64.
// SPDX-License-Identifier: MIT

// Tells unwinders that the caller is the signal's context, which x19 points to. The program
// counter has no column that all unwinders accept, so it borrows that of x17, which none restores.
.macro unwind_to_context
  .cfi_return_column 17
  stack_pointer_in_context 19, 432
  .set number, 0
  .rept 31
  saved_in_context number, 19, (184 + 8 * number)
  .set number, number + 1
  .endr
  saved_in_context 17, 19, 440
.endm
