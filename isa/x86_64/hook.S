// The assembly of syscall-hook on x86_64. runtime/hook.h says what each function is for.
// SPDX-License-Identifier: MIT
#include "isa/hook_rules.inc"
#include "isa/x86_64/registers.inc"

.set FLAGS, 136
.set DEPTH, 280

.macro suspend
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
.endm

// From the `rewritelab_call` in rsi.
.macro load_call
  mov (%rsi), %rax
  mov 8(%rsi), %rdi
  mov 24(%rsi), %rdx
  mov 32(%rsi), %r10
  mov 40(%rsi), %r8
  mov 48(%rsi), %r9
  mov 16(%rsi), %rsi
.endm

// Kernels that guard against speculation spoil the return predictor, so from here to the real call
// and back there are only jumps. To processors, a call of the next instruction is one too.
function hook_template
  phase 0, PHASE_OUTSIDE
  .skip 14, 0xcc
label hook_template_call
  phase 0, PHASE_UNTOUCHED
  lea -128(%rsp), %rsp
  phase 128, PHASE_UNTOUCHED
  call .Lonward
.Lonward:
  phase 136, PHASE_UNTOUCHED
  jmp *hook_template + TRAMPOLINE_TARGET(%rip)
label hook_template_back
  phase 127, PHASE_LEAVING
  lea 127(%rsp), %rsp  // the longest step that a byte can hold
label hook_template_return
  phase 0, PHASE_OUTSIDE
  .org hook_template + TRAMPOLINE_SIZE, 0xcc

// A trampoline for a function starts so.
label hook_function_template
  jmp *hook_function_template + TRAMPOLINE_TARGET(%rip)
label hook_function_template_end

function hook_enter
  phase 136, PHASE_ENTERING
  endbr64
  lea -(FLAGS + 8)(%rsp), %rsp
  phase DEPTH, PHASE_ENTERING
  movq $0, (%rsp)
  phase DEPTH, PHASE_BUSY
  each_register save
  // pushf and popf are slow. A string instruction shows the direction flag.
  lahf
  seto %al
  lea 2(, %rax, 8), %ecx
  mov %ah, %al
  mov %cl, %ah
  movzwl %ax, %ecx
  mov %rcx, FLAGS(%rsp)
  mov %rsp, %rsi
  lodsb
  cmp %rsp, %rsi
  jb .Lclear_direction
.Lclaim:
  mov %rsp, %rax
  shr $8, %rax
  xor %rsp, %rax
  shr $17, %rax
  movzbl %al, %eax
  lea hook_hints(%rip), %rcx
  mov (%rcx, %rax, 8), %rbx
1:
  mov $1, %edx
  cmpl $0, (%rbx)
  jne .Lnext_slot
  cmpb $0, hook_has_threads(%rip)
  jne .Lcontend
  mov %edx, (%rbx)
2:
  mov %rsp, SLOT_FRAME(%rbx)
  mov %rbx, %rdi
  lea -8(%rbx), %rsp
  jmp hook_dispatch

label hook_call_plugin
  mov %rdi, %rbx
  mov %rdi, %rsp
  mov %rsi, %rdi
  lea 6f(%rip), %rax
  push %rax
  jmp *%rdx
6:
    mov %rbx, %rdi
  mov %rax, %rsi
  push %rax
  jmp hook_conclude

label hook_finish
  mov SLOT_FRAME(%rdi), %rsp
  movl $0, (%rdi)
  phase DEPTH, PHASE_DONE
  cmpq $0, (%rsp)
  jne .Lunusual_end
3:
  addq $hook_template_back - .Lonward, FLAGS + 8(%rsp)
  testb $4, FLAGS + 1(%rsp)
  jnz .Lset_direction
4:
  movzwl FLAGS(%rsp), %eax
  xchg %al, %ah
  and $8, %al
  add $0x7c, %al
  sahf
  each_register restore
  lea DEPTH - 127(%rsp), %rsp
  phase 127, PHASE_LEAVING
  notrack jmp *-9(%rsp)

  phase DEPTH, PHASE_BUSY
.Lclear_direction:
  orb $4, FLAGS + 1(%rsp)
  cld
  jmp .Lclaim
.Lcontend:
  xchg %edx, (%rbx)
  test %edx, %edx
  jz 2b
.Lnext_slot:
  mov SLOT_NEXT(%rbx), %rbx
  mov %rbx, (%rcx, %rax, 8)
  jmp 1b

  phase DEPTH, PHASE_DONE
.Lset_direction:
  std
  jmp 4b
.Lunusual_end:
  cmpb $0, FRAME_HOLDS_MASK(%rsp)
  je 5f
  mov $2, %edi
  lea FRAME_MASK(%rsp), %rsi
  xor %edx, %edx
  mov $8, %r10d
  mov $14, %eax  // rt_sigprocmask
  syscall
5:
  cmpb $0, FRAME_RESTARTS(%rsp)
  je 3b
  movq $0, (%rsp)
  phase DEPTH, PHASE_BUSY
  jmp .Lclaim
  phase 0, PHASE_OUTSIDE

function hook_perform
  suspend
  mov %rsp, SLOT_SUSPENDED(%rdi)
  mov %rdi, %rbx
  load_call
  mov SLOT_FRAME(%rbx), %rsp
  phase DEPTH, PHASE_PERFORMING
  cmpb $0, FRAME_INTERRUPTED(%rsp)
  jne 2f
label hook_perform_site
  syscall
  phase DEPTH, PHASE_PERFORMED
1:
  mov SLOT_SUSPENDED(%rbx), %rsp
  phase 0, PHASE_OUTSIDE
  mov 40(%rsp), %rbx
  mov 48(%rsp), %rcx
  add $56, %rsp
  notrack jmp *%rcx
  phase DEPTH, PHASE_PERFORMING
2:
  mov $RESULT_RESTART, %rax
  jmp 1b
  phase 0, PHASE_OUTSIDE

function hook_switch
  suspend
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  mov %rdx, %rax
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  ret

function hook_spawn
  push %rbx
  push %r12
  mov %rsp, %rbx
  mov %rdx, %r12
  mov %rdi, %rsp
  load_call
label hook_spawn_site
  syscall
  test %rax, %rax
  jnz 1f
  test %r12, %r12
  jz 1f
  mov %r12, %rsp
  jmp .Lclaim
1:
  mov %rbx, %rsp
  pop %r12
  pop %rbx
  ret

function hook_leave
  mov %rdi, %rbx
  mov %rdx, %rsp
  load_call
  movl $0, (%rbx)
label hook_leave_site
  syscall

function hook_run_on
  push %rbx
  mov %rsp, %rbx
  mov %rdx, %rsp
  call *%rsi
  mov %rbx, %rsp
  pop %rbx
  ret

// An unwinder goes from here straight to the interrupted code.
function hook_signal_entry
  .cfi_startproc
  .cfi_signal_frame
  endbr64
  mov %rdx, %rbx
  unwind_to_context
  and $-16, %rsp
  cld
  mov %edi, %r12d
  mov %rsi, %r13
  call hook_on_signal
  mov %rax, %rcx
  test %rax, %rax
  jz 1f
  mov %r12d, %edi
  mov %r13, %rsi
  mov %rbx, %rdx
  xor %eax, %eax
  call *%rcx
label hook_own_sites
  mov %rbx, %rsp
  mov $15, %eax  // rt_sigreturn
  syscall
label hook_own_sites_end
1:
  mov %rbx, %rsp
  mov $15, %eax
  syscall
  .cfi_endproc

.macro forward number
  mov $\number, %eax
  syscall
  ret
.endm
label hook_vdso_sites
  vdso_function gettimeofday, 96
  vdso_function time, 201
  vdso_function clock_gettime, 228
  vdso_function clock_getres, 229
  vdso_function getcpu, 309
label hook_vdso_sites_end
  end_of_tables

function hook_entry
  endbr64
  mov %rsp, %rbx
  mov %rdx, %r12
  mov %rsp, %rdi
  mov %rdx, %rsi
  and $-16, %rsp
  call hook_start
  mov %rbx, %rsp
  mov %r12, %rdx
  .irp name, ebx, ecx, esi, edi, r8d, r9d, r10d, r11d, r12d
  xor %\name, %\name
  .endr
  jmp *%rax
