// What a program without a C library needs to know about Linux on x86_64.
// SPDX-License-Identifier: MIT
#pragma once

enum { SYSCALL_READ = 0, SYSCALL_WRITE = 1, SYSCALL_EXIT_GROUP = 231 };
enum {
  SYSCALL_CLOCK_GETTIME = 228,
  SYSCALL_CLONE = 56,
  SYSCALL_CLOSE = 3,
  SYSCALL_DUP3 = 292,
  SYSCALL_EXECVE = 59,
  SYSCALL_FCHMOD = 91,
  SYSCALL_FCHMODAT = 268,
  SYSCALL_GETPID = 39,
  SYSCALL_GETRANDOM = 318,
  SYSCALL_MMAP = 9,
  SYSCALL_MPROTECT = 10,
  SYSCALL_MREMAP = 25,
  SYSCALL_MUNMAP = 11,
  SYSCALL_OPENAT = 257,
  SYSCALL_PIPE2 = 293,
  SYSCALL_PRCTL = 157,
  SYSCALL_PRLIMIT64 = 302,
  SYSCALL_PROCESS_VM_READV = 310,
  SYSCALL_PTRACE = 101,
  SYSCALL_RT_SIGPROCMASK = 14,
  SYSCALL_SCHED_YIELD = 24,
  SYSCALL_SETUID = 105,
  SYSCALL_TIMER_CREATE = 222,
  SYSCALL_TIMER_SETTIME = 223,
  SYSCALL_WAIT4 = 61,
};
enum { RELOCATION_RELATIVE = 8 };

static inline long system_call(long number, long first, long second, long third) {
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third)
                   : "rcx", "r11", "memory");
  return number;
}

static inline long long_system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}
