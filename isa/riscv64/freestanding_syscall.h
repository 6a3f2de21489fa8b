// What a program without a C library needs to know about Linux on riscv64.
// SPDX-License-Identifier: MIT
#pragma once

enum { SYSCALL_READ = 63, SYSCALL_WRITE = 64, SYSCALL_EXIT_GROUP = 94 };
enum {
  SYSCALL_CLOCK_GETTIME = 113,
  SYSCALL_CLONE = 220,
  SYSCALL_CLOSE = 57,
  SYSCALL_DUP3 = 24,
  SYSCALL_EXECVE = 221,
  SYSCALL_FCHMOD = 52,
  SYSCALL_FCHMODAT = 53,
  SYSCALL_GETPID = 172,
  SYSCALL_GETRANDOM = 278,
  SYSCALL_MMAP = 222,
  SYSCALL_MPROTECT = 226,
  SYSCALL_MREMAP = 216,
  SYSCALL_MUNMAP = 215,
  SYSCALL_OPENAT = 56,
  SYSCALL_PIPE2 = 59,
  SYSCALL_PRCTL = 167,
  SYSCALL_PRLIMIT64 = 261,
  SYSCALL_PROCESS_VM_READV = 270,
  SYSCALL_PTRACE = 117,
  SYSCALL_RT_SIGPROCMASK = 135,
  SYSCALL_SCHED_YIELD = 124,
  SYSCALL_SETUID = 146,
  SYSCALL_TIMER_CREATE = 107,
  SYSCALL_TIMER_SETTIME = 110,
  SYSCALL_WAIT4 = 260,
};
enum { RELOCATION_RELATIVE = 3 };

static inline long system_call(long number, long first, long second, long third) {
  register long a7 __asm__("a7") = number;
  register long a0 __asm__("a0") = first;
  register long a1 __asm__("a1") = second;
  register long a2 __asm__("a2") = third;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
  return a0;
}

static inline long long_system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long a7 __asm__("a7") = number, a0 __asm__("a0") = a, a1 __asm__("a1") = b,
                   a2 __asm__("a2") = c, a3 __asm__("a3") = d, a4 __asm__("a4") = e,
                   a5 __asm__("a5") = f;
  __asm__ volatile("ecall"
                   : "+r"(a0)
                   : "r"(a7), "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5)
                   : "memory");
  return a0;
}
