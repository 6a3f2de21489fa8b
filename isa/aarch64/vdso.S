// The vDSO. The clock lives in the emulator, so each function just makes its system call.
.macro forward name, number
  .globl __kernel_\name
  .type __kernel_\name, %function
__kernel_\name:
  .cfi_startproc
  mov x8, #\number
  svc #0
  ret
  .cfi_endproc
  .size __kernel_\name, . - __kernel_\name
.endm

  .text
  forward clock_gettime, 113
  forward clock_getres, 114
  forward gettimeofday, 169

// Unwinders know a signal frame by these two instructions, provided that no unwind table covers
// them or the one before.
  nop
  .globl __kernel_rt_sigreturn
  .type __kernel_rt_sigreturn, %function
__kernel_rt_sigreturn:
  mov x8, #139
  svc #0
  .size __kernel_rt_sigreturn, . - __kernel_rt_sigreturn
