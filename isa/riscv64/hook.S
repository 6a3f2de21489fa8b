// The assembly of syscall-hook on riscv64. runtime/hook.h says what each function is for.
// SPDX-License-Identifier: MIT
#include "isa/hook_rules.inc"
#include "isa/riscv64/registers.inc"

.set DEPTH, 336

.macro each_register operation
  .irp number, 1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, \
      25, 26, 27, 28, 29, 30, 31
  \operation x\number, (8 + 8 * \number)(sp)
  .endr
.endm

.macro each_kept_register operation
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
  \operation s\number, (8 * \number)(sp)
  .endr
  \operation ra, 96(sp)
.endm

// From the `rewritelab_call` in a1.
.macro load_call
  ld a7, 0(a1)
  ld a0, 8(a1)
  ld a2, 24(a1)
  ld a3, 32(a1)
  ld a4, 40(a1)
  ld a5, 48(a1)
  ld a1, 16(a1)
.endm

function hook_template
  phase 0, PHASE_OUTSIDE
  .skip 12
label hook_template_call
  phase 0, PHASE_UNTOUCHED
  addi sp, sp, -64
  phase 64, PHASE_UNTOUCHED
  sd ra, 0(sp)
  phase 64, PHASE_ENTERING
  auipc ra, 0
  ld ra, TRAMPOLINE_TARGET - 16(ra)
  jalr ra
label hook_template_back
  phase 64, PHASE_LEAVING
  ld ra, 0(sp)
  addi sp, sp, 64
label hook_template_return
  phase 0, PHASE_OUTSIDE
  .org hook_template + TRAMPOLINE_SIZE

// A trampoline for a function starts so.
label hook_function_template
  auipc t1, 0
  ld t1, TRAMPOLINE_TARGET(t1)
  jr t1
label hook_function_template_end

function hook_enter
  phase 64, PHASE_ENTERING
  addi sp, sp, -272
  phase DEPTH, PHASE_ENTERING
  sd zero, 0(sp)
  phase DEPTH, PHASE_BUSY
  each_register sd
.Lclaim:
  srli a2, sp, 8
  xor a2, a2, sp
  srli a2, a2, 17 - 3
  andi a2, a2, (SLOT_HINTS - 1) * 8
  lla a3, hook_hints
  add a3, a3, a2
  ld s1, 0(a3)
  li a4, 1
1:
  amoswap.w.aq a5, a4, (s1)
  beqz a5, 2f
  ld s1, SLOT_NEXT(s1)
  sd s1, 0(a3)
  j 1b
2:
  sd sp, SLOT_FRAME(s1)
  mv a0, s1
  mv sp, s1
  j hook_dispatch

label hook_call_plugin
  mv s1, a0
  mv a0, a1
  jalr a2
  mv a1, a0
  mv a0, s1
  j hook_conclude

label hook_finish
  ld sp, SLOT_FRAME(a0)
  amoswap.w.rl zero, zero, (a0)
  phase DEPTH, PHASE_DONE
  ld a0, 0(sp)
  bnez a0, 4f
3:
  each_register ld
  addi sp, sp, 272
  phase 64, PHASE_LEAVING
  ret

  phase DEPTH, PHASE_DONE
4:
  lbu a0, FRAME_HOLDS_MASK(sp)
  beqz a0, 5f
  li a0, 2
  addi a1, sp, FRAME_MASK
  li a2, 0
  li a3, 8
  li a7, 135  // rt_sigprocmask
  ecall
5:
  lbu a0, FRAME_RESTARTS(sp)
  beqz a0, 3b
  sd zero, 0(sp)
  phase DEPTH, PHASE_BUSY
  j .Lclaim
  phase 0, PHASE_OUTSIDE

function hook_perform
  addi sp, sp, -112
  each_kept_register sd
  sd sp, SLOT_SUSPENDED(a0)
  mv s1, a0
  load_call
  ld sp, SLOT_FRAME(s1)
  phase DEPTH, PHASE_PERFORMING
  lbu t0, FRAME_INTERRUPTED(sp)
  bnez t0, 2f
label hook_perform_site
  ecall
  phase DEPTH, PHASE_PERFORMED
1:
  ld sp, SLOT_SUSPENDED(s1)
  phase 0, PHASE_OUTSIDE
  ld s1, 8(sp)
  addi sp, sp, 112
  ret
  phase DEPTH, PHASE_PERFORMING
2:
  li a0, RESULT_RESTART
  j 1b
  phase 0, PHASE_OUTSIDE

function hook_switch
  addi sp, sp, -112
  each_kept_register sd
  sd sp, 0(a0)
  mv sp, a1
  mv a0, a2
  each_kept_register ld
  addi sp, sp, 112
  ret

function hook_spawn
  mv t0, sp
  mv t1, a2
  mv sp, a0
  load_call
label hook_spawn_site
  ecall
  bnez a0, 1f
  beqz t1, 1f
  mv sp, t1
  sd tp, 40(sp)  // the kernel may have set it
  j .Lclaim
1:
  mv sp, t0
  ret

function hook_leave
  mv t0, a0
  mv sp, a2
  load_call
  amoswap.w.rl zero, zero, (t0)
label hook_leave_site
  ecall

function hook_run_on
  addi sp, sp, -16
  sd s1, 0(sp)
  sd ra, 8(sp)
  mv s1, sp
  mv sp, a2
  jalr a1
  mv sp, s1
  ld s1, 0(sp)
  ld ra, 8(sp)
  addi sp, sp, 16
  ret

// An unwinder goes from here straight to the interrupted code.
function hook_signal_entry
  .cfi_startproc
  .cfi_signal_frame
  mv s1, a2
  unwind_to_context
  jal hook_on_signal
  beqz a0, 1f
  mv t1, a0
  lw a0, 0(sp)
  mv a1, sp
  mv a2, s1
  // Go's handlers find their thread through one of these.
  .irp number, 8, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
  ld x\number, (176 + 8 * \number)(s1)
  .endr
  jalr t1
label hook_own_sites
  li a7, 139  // rt_sigreturn
  ecall
label hook_own_sites_end
1:
  li a7, 139
  ecall
  .cfi_endproc

.macro forward number
  li a7, \number
  ecall
  ret
.endm
label hook_vdso_sites
  vdso_function clock_gettime, 113
  vdso_function clock_getres, 114
  vdso_function getcpu, 168
  vdso_function gettimeofday, 169
label hook_vdso_sites_end
  end_of_tables

function hook_entry
  mv s1, a0
  mv a1, a0
  mv a0, sp
  call hook_start
  mv t1, a0
  mv a0, s1
  .irp name, ra, t0, t2, s1, a1, a2, a3, a4, a5, a6, a7, t3, t4, t5, t6
  li \name, 0
  .endr
  jr t1
