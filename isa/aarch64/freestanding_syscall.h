// What a program without a C library needs to know about Linux on aarch64.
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
enum { RELOCATION_RELATIVE = 1027 };

static inline long system_call(long number, long first, long second, long third) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = first;
  register long x1 __asm__("x1") = second;
  register long x2 __asm__("x2") = third;
  __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
}

static inline long long_system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                   x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                   x5 __asm__("x5") = f;
  __asm__ volatile("svc #0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}
