// The assembly of syscall-hook on aarch64. runtime/hook.h says what each function is for.
// SPDX-License-Identifier: MIT
#include "isa/hook_rules.inc"
#include "isa/aarch64/registers.inc"

.set DEPTH, 336

.macro each_pair operation
  .set offset, 16
  .irp pair, "x0, x1", "x2, x3", "x4, x5", "x6, x7", "x8, x9", "x10, x11", "x12, x13", "x14, x15", \
      "x16, x17", "x18, x19", "x20, x21", "x22, x23", "x24, x25", "x26, x27", "x28, x29"
  \operation \pair, [sp, offset]
  .set offset, offset + 16
  .endr
.endm

.macro each_kept_pair operation
  .set offset, 0
  .irp pair, "x19, x20", "x21, x22", "x23, x24", "x25, x26", "x27, x28", "x29, x30"
  \operation \pair, [sp, offset]
  .set offset, offset + 16
  .endr
.endm

.macro suspend offset_in_x0
  sub sp, sp, 96
  each_kept_pair stp
  mov x9, sp
  str x9, [x0, \offset_in_x0]
.endm

// From the `rewritelab_call` in x1.
.macro load_call
  ldp x8, x0, [x1]
  ldp x3, x4, [x1, 32]
  ldr x5, [x1, 48]
  ldp x1, x2, [x1, 16]
.endm

function hook_template
.Ltemplate:
label hook_template_call
  phase 0, PHASE_UNTOUCHED
  str x30, [sp, -64]!
  phase 64, PHASE_ENTERING
  ldr x30, .Ltemplate + TRAMPOLINE_TARGET
  blr x30
label hook_template_back
  phase 64, PHASE_LEAVING
  ldr x30, [sp], 64
label hook_template_return
  phase 0, PHASE_OUTSIDE
  .org hook_template + TRAMPOLINE_SIZE

// A trampoline for a function starts so.
label hook_function_template
  ldr x16, . + TRAMPOLINE_TARGET
  br x16
label hook_function_template_end

function hook_enter
  phase 64, PHASE_ENTERING
  bti c
  sub sp, sp, 272
  phase DEPTH, PHASE_ENTERING
  str xzr, [sp]
  phase DEPTH, PHASE_BUSY
  each_pair stp
  mrs x0, nzcv
  stp x30, x0, [sp, 256]
.Lclaim:
  mov x1, sp
  eor x2, x1, x1, lsr 8
  ubfx x2, x2, 17, 8
  adrp x3, hook_hints
  add x3, x3, :lo12:hook_hints
  ldr x19, [x3, x2, lsl 3]
  mov w4, 1
1:
  ldaxr w5, [x19]
  cbz w5, 2f
  ldr x19, [x19, SLOT_NEXT]
  str x19, [x3, x2, lsl 3]
  b 1b
2:
  stxr w5, w4, [x19]
  cbnz w5, 1b
  str x1, [x19, SLOT_FRAME]
  mov x0, x19
  mov sp, x19
  b hook_dispatch

label hook_call_plugin
  mov x19, x0
  mov x0, x1
  blr x2
  mov x1, x0
  mov x0, x19
  b hook_conclude

label hook_finish
  ldr x1, [x0, SLOT_FRAME]
  mov sp, x1
  stlr wzr, [x0]
  phase DEPTH, PHASE_DONE
  ldr x0, [sp]
  cbnz x0, 4f
3:
  ldp x30, x0, [sp, 256]
  msr nzcv, x0
  each_pair ldp
  add sp, sp, 272
  phase 64, PHASE_LEAVING
  ret

  phase DEPTH, PHASE_DONE
4:
  ldrb w0, [sp, FRAME_HOLDS_MASK]
  cbz w0, 5f
  mov x0, 2
  add x1, sp, FRAME_MASK
  mov x2, 0
  mov x3, 8
  mov x8, 135  // rt_sigprocmask
  svc 0
5:
  ldrb w0, [sp, FRAME_RESTARTS]
  cbz w0, 3b
  str xzr, [sp]
  phase DEPTH, PHASE_BUSY
  b .Lclaim
  phase 0, PHASE_OUTSIDE

function hook_perform
  suspend SLOT_SUSPENDED
  mov x19, x0
  load_call
  ldr x10, [x19, SLOT_FRAME]
  mov sp, x10
  phase DEPTH, PHASE_PERFORMING
  ldrb w10, [sp, FRAME_INTERRUPTED]
  cbnz w10, 2f
label hook_perform_site
  svc 0
  phase DEPTH, PHASE_PERFORMED
1:
  mov sp, x9
  phase 0, PHASE_OUTSIDE
  ldr x19, [sp], 96
  ret
  phase DEPTH, PHASE_PERFORMING
2:
  mov x0, RESULT_RESTART
  b 1b
  phase 0, PHASE_OUTSIDE

function hook_switch
  suspend 0
  mov sp, x1
  mov x0, x2
  each_kept_pair ldp
  add sp, sp, 96
  ret

function hook_spawn
  mov x9, sp
  mov x10, x2
  mov sp, x0
  load_call
label hook_spawn_site
  svc 0
  cbnz x0, 1f
  cbz x10, 1f
  mov sp, x10
  b .Lclaim
1:
  mov sp, x9
  ret

function hook_leave
  mov x9, x0
  mov sp, x2
  load_call
  stlr wzr, [x9]
label hook_leave_site
  svc 0

function hook_run_on
  stp x19, x30, [sp, -16]!
  mov x19, sp
  mov sp, x2
  blr x1
  mov sp, x19
  ldp x19, x30, [sp], 16
  ret

// An unwinder goes from here straight to the interrupted code.
function hook_signal_entry
  .cfi_startproc
  .cfi_signal_frame
  bti c
  mov x19, x2
  unwind_to_context
  bl hook_on_signal
  cbz x0, 1f
  mov x16, x0
  ldr w0, [sp]
  mov x1, sp
  mov x2, x19
  // Go's handlers find their thread through one of these.
  .irp number, 18, 20, 21, 22, 23, 24, 25, 26, 27, 28
  ldr x\number, [x19, 184 + 8 * \number]
  .endr
  blr x16
label hook_own_sites
  mov x8, 139  // rt_sigreturn
  svc 0
label hook_own_sites_end
1:
  mov x8, 139
  svc 0
  .cfi_endproc

.macro forward number
  bti c
  mov x8, \number
  svc 0
  ret
.endm
label hook_vdso_sites
  vdso_function clock_gettime, 113
  vdso_function clock_getres, 114
  vdso_function gettimeofday, 169
label hook_vdso_sites_end
  end_of_tables

// It leaves by `ret`, which needs no BTI at its target.
function hook_entry
  bti c
  mov x19, x0
  mov x1, x0
  mov x0, sp
  bl hook_start
  mov x16, x0
  mov x0, x19
  .irp number, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 19, 30
  mov x\number, 0
  .endr
  ret x16
