// Macros that tell unwinders and signal handlers about the guest runtime's assembly.
// SPDX-License-Identifier: MIT
#include "isa/function.inc"

// DWARF rules for a signal frame. `base` is the register, by its DWARF number, that points to the
// kernel's saved context.
.macro saved_in_context number, base, offset
  .cfi_escape 0x10, \number, 3, 0x70 + \base, ((\offset) & 0x7f) | 0x80, (\offset) >> 7
.endm

.macro stack_pointer_in_context base, offset
  .cfi_escape 0x0f, 4, 0x70 + \base, ((\offset) & 0x7f) | 0x80, (\offset) >> 7, 0x06
.endm

// Describes `call_with_saved_registers` from here on, for a signal that interrupts it: how far the
// saved registers lie from the stack pointer, and what state they are in. runtime.h names the states.
.macro window distance, state
.Lwindow\@:
  .pushsection .rodata.windows, "a"
  .short .Lwindow\@ - call_with_saved_registers, \distance, \state
  .popsection
.endm
.set UNSAVED, 0
.set SAVED, 1
.set BURIED, 2
.set RESTORED, 3
.set OUTSIDE, 4
.set ALL_BUT_FLAGS, 5

.section .rodata.windows, "a"
.p2align 1
.globl call_windows
.hidden call_windows
call_windows:
