// The traditional shadow stack's assembly on x86_64, which needs no stubs.
// SPDX-License-Identifier: MIT
#include "isa/compact_layout.h"
#include "isa/compact_stubs.inc"
#include "isa/function.inc"

table_of_states
  .short 0, STUB_END

function compact_base, .text.restartable.first
place compact_stubs
  mov %gs:COMPACT_SELF + 8, %rax
  ret

// Blocks all signals, and puts the mask that was in force into the context's first spare word.
function compact_signal_entry
  endbr64
  mov %edi, %ebx
place compact_signal_kept
  xor %edi, %edi
  lea all_signals(%rip), %rsi
  lea 8 + 8(%rsp), %rdx
  mov $8, %r10d
  mov $14, %eax
  syscall
place compact_signal_blocked
  mov %ebx, %edi
  lea 8(%rsp), %rdx
  lea 304(%rdx), %rsi
  .irp name, ebp, r12d, r13d, r14d, r15d
  xor %\name, %\name
  .endr
  jmp on_compact_signal
