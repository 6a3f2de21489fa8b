// The vDSO. The clock lives in the emulator, so each function just makes its system call.
.macro forward name, number
  .globl __vdso_\name
  .type __vdso_\name, @function
__vdso_\name:
  .cfi_startproc
  mov $\number, %eax
  syscall
  ret
  .cfi_endproc
  .size __vdso_\name, . - __vdso_\name
.endm

  .text
  forward gettimeofday, 96
  forward time, 201
  forward clock_gettime, 228
  forward clock_getres, 229
  forward getcpu, 309
