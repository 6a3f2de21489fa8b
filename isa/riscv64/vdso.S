// The vDSO. The clock lives in the emulator, so each function just makes its system call.
.macro forward name, number
  .globl __vdso_\name
  .type __vdso_\name, @function
__vdso_\name:
  .cfi_startproc
  li a7, \number
  ecall
  ret
  .cfi_endproc
  .size __vdso_\name, . - __vdso_\name
.endm

  .text
  .option norvc
  forward clock_gettime, 113
  forward clock_getres, 114
  forward getcpu, 168
  forward gettimeofday, 169
  forward flush_icache, 259

// Unwinders know a signal frame by these two instructions, provided that no unwind table covers
// them or the one before.
  nop
  .globl __vdso_rt_sigreturn
  .type __vdso_rt_sigreturn, @function
__vdso_rt_sigreturn:
  li a7, 139
  ecall
  .size __vdso_rt_sigreturn, . - __vdso_rt_sigreturn
