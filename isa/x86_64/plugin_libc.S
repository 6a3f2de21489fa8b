// Keeps the program's vector state from a plugin with a C library, on x86_64. See plugin_gates.h.
//
// xsave and xrstor are slow even when they have little to do. So the xmm registers are moved by
// hand, and those two run only for other components that the processor says are in use.
// SPDX-License-Identifier: MIT
#include "isa/plugin_gates.h"

// Offsets in the standard form of an xsave area.
#define X87_CONTROL 0
#define X87_TAGS 4
#define MXCSR 24
#define XMM 160
#define HEADER 512
#define AREA_SIZE 2688

#define COMPONENTS rewritelab_features(%rip)
#define TELLS_USE rewritelab_features+4(%rip)

.macro function name
  .globl \name
  .hidden \name
  .type \name, @function
  .p2align 4
\name:
.endm

// From the components in eax, keeps those that may differ from their initial state.
.macro keep_those_in_use
  cmpb $0, TELLS_USE
  je 9f
  mov $1, %ecx
  xgetbv
  and COMPONENTS, %eax
9:
  xor %edx, %edx
.endm

// These three have the area in rbx, and spoil rax, rcx and rdx.
.macro save
  mov COMPONENTS, %eax
  test %eax, %eax
  jnz 1f
  fxsave64 (%rbx)
  movq $1, HEADER(%rbx)
  jmp 2f
1:
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  movaps %xmm\n, XMM+16*\n(%rbx)
  .endr
  stmxcsr MXCSR(%rbx)
  keep_those_in_use
  .irp n, 0,1,2,3,4,5,6,7
  mov %rdx, HEADER+8*\n(%rbx)
  .endr
  test %eax, %eax
  jz 2f
  xsave64 (%rbx)
2:
.endm

// A component that only the plugin has used is not in the header, so xrstor resets it.
.macro restore
  mov COMPONENTS, %eax
  test %eax, %eax
  jnz 1f
  fxrstor64 (%rbx)
  jmp 3f
1:
  keep_those_in_use
  or HEADER(%rbx), %eax
  jz 2f
  xrstor64 (%rbx)
2:
  ldmxcsr MXCSR(%rbx)
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  movaps XMM+16*\n(%rbx), %xmm\n
  .endr
3:
.endm

// Jumps if the saved state suits C code: default modes, and an empty x87 stack.
.macro if_ordinary label
  mov MXCSR(%rbx), %eax
  and $~0x3f, %eax
  cmp default_mxcsr(%rip), %eax
  jne 8f
  testb $1, HEADER(%rbx)
  jz \label
  cmpw $0x37f, X87_CONTROL(%rbx)
  jne 8f
  cmpb $0, X87_TAGS(%rbx)
  je \label
8:
.endm

  .text
function rewritelab_saving_vectors
  push %rbp
  mov %rsp, %rbp
  push %rbx
  sub $AREA_SIZE, %rsp
  and $-64, %rsp
  mov %rsp, %rbx
  mov %rdx, %r8
  save
  if_ordinary 4f
  fninit
  ldmxcsr default_mxcsr(%rip)
4:
  mov %rbx, %rdx
  call *%r8
  mov %rax, %r8
  restore
  mov %r8, %rax
  mov -8(%rbp), %rbx
  leave
  ret

function rewritelab_restoring_vectors
  push %rbx
  sub $16, %rsp
  mov %rdx, %rbx
  stmxcsr (%rsp)
  fnstcw 4(%rsp)
  restore
  call *%rsi
  mov %rax, %r8
  if_ordinary 5f
  // After a signal this is its handler, which must keep the defaults that the kernel has given it.
  save
  fninit
5:
  mov %r8, %rax
  ldmxcsr (%rsp)
  cmpw $0x37f, 4(%rsp)
  je 4f
  fldcw 4(%rsp)
4:
  add $16, %rsp
  pop %rbx
  ret

// rax counts a variadic call's vector arguments, and r10 is a nested function's chain.
.macro each_argument operation
  .set offset, GATE_REGISTERS
  .irp name, rdi, rsi, rdx, rcx, r8, r9, rax, r10
  \operation \name, offset
  .set offset, offset + 8
  .endr
.endm
.macro store name, offset
  mov %\name, \offset(%rsp)
.endm
.macro load name, offset
  mov \offset(%rsp), %\name
.endm
.macro call_with_frame body
  each_argument store
  mov %rsp, %rdi
  lea \body(%rip), %rdx
  call rewritelab_saving_vectors
  mov %rax, %r11
  each_argument load
.endm

  .section .text.rewritelab_gates, "ax", @progbits
function rewritelab_gates
  .set number, 0
  .rept GATES
  mov $number, %r11d
  jmp pass_gate
  .balign GATE_SIZE
  .set number, number + 1
  .endr

pass_gate:
  push %rbp
  mov %rsp, %rbp
  sub $GATE_FRAME_SIZE, %rsp
  and $-64, %rsp
  mov %r11, GATE_NUMBER(%rsp)
  lea 16(%rbp), %r11
  mov %r11, GATE_STACKED(%rsp)
  call_with_frame rewritelab_open_gate
  call *%r11
  call_with_frame rewritelab_close_gate
  leave
  ret

  .section .rodata
  .balign 4
default_mxcsr:
  .long 0x1f80

  .bss
  .globl rewritelab_features
  .hidden rewritelab_features
  .balign 4
rewritelab_features:
  .zero 8

  .section .note.GNU-stack, "", @progbits
