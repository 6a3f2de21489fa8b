// What the guest runtime knows about Linux on x86_64.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
  SYSCALL_READ = 0,
  SYSCALL_WRITE = 1,
  SYSCALL_CLOSE = 3,
  SYSCALL_MMAP = 9,
  SYSCALL_MPROTECT = 10,
  SYSCALL_MUNMAP = 11,
  SYSCALL_RT_SIGACTION = 13,
  SYSCALL_RT_SIGPROCMASK = 14,
  SYSCALL_PREAD = 17,
  SYSCALL_PWRITE = 18,
  SYSCALL_READV = 19,
  SYSCALL_WRITEV = 20,
  SYSCALL_SCHED_YIELD = 24,
  SYSCALL_MREMAP = 25,
  SYSCALL_MADVISE = 28,
  SYSCALL_SHMGET = 29,
  SYSCALL_SHMAT = 30,
  SYSCALL_SHMCTL = 31,
  SYSCALL_GETPID = 39,
  SYSCALL_SENDFILE = 40,
  SYSCALL_SENDTO = 44,
  SYSCALL_RECVFROM = 45,
  SYSCALL_SENDMSG = 46,
  SYSCALL_RECVMSG = 47,
  SYSCALL_CLONE = 56,
  SYSCALL_FORK = 57,
  SYSCALL_VFORK = 58,
  SYSCALL_EXECVE = 59,
  SYSCALL_EXIT = 60,
  SYSCALL_WAIT4 = 61,
  SYSCALL_GETEUID = 107,
  SYSCALL_RT_SIGSUSPEND = 130,
  SYSCALL_ARCH_PRCTL = 158,
  SYSCALL_GETTID = 186,
  SYSCALL_FUTEX = 202,
  SYSCALL_TIMER_CREATE = 222,
  SYSCALL_TIMER_SETTIME = 223,
  SYSCALL_EXIT_GROUP = 231,
  SYSCALL_TGKILL = 234,
  SYSCALL_WAITID = 247,
  SYSCALL_OPENAT = 257,
  SYSCALL_PSELECT = 270,
  SYSCALL_PPOLL = 271,
  SYSCALL_EPOLL_PWAIT = 281,
  SYSCALL_PREADV = 295,
  SYSCALL_PWRITEV = 296,
  SYSCALL_RT_TGSIGQUEUEINFO = 297,
  SYSCALL_RECVMMSG = 299,
  SYSCALL_SENDMMSG = 307,
  SYSCALL_GETRANDOM = 318,
  SYSCALL_EXECVEAT = 322,
  SYSCALL_PREADV2 = 327,
  SYSCALL_PWRITEV2 = 328,
  SYSCALL_CLONE3 = 435,
  SYSCALL_EPOLL_PWAIT2 = 441,
};

// Checks fail at any depth, and qemu-user enters signal handlers misaligned.
#define ANY_STACK_ALIGNMENT __attribute__((force_align_arg_pointer))

enum { RED_ZONE = 128, TRAP_BYTE = 0xcc, RUNTIME_CALL_SIZE = 5, SECOND_HALF_OF_LINK = 0 };
// In the order of a signal frame.
enum { GENERAL_REGISTERS = 15, REGISTER_FLAGS = 17 };

struct saved_registers {
  uintptr_t cookie, finished;
  uintptr_t all[18];
  uintptr_t return_address;
  uintptr_t spilled[1 + (RED_ZONE / 8)];  // rax
  uintptr_t extra[2];
};

struct signal_action {
  uintptr_t handler, flags, restorer, mask;
};

struct signal_context {
  uintptr_t before[5];
  uintptr_t general[GENERAL_REGISTERS];
  uintptr_t sp, pc, flags;
  uintptr_t after[14];
  uint64_t mask;
};

static inline int place_of_argument(int number) {
  return 0x102c98 >> (4 * number) & 15;  // rdi, rsi, rdx, r10, r8, r9
}
static inline long argument(const struct saved_registers* registers, int number) {
  return (long)registers->all[place_of_argument(number)];
}
static inline void set_argument(struct saved_registers* registers, int number, uintptr_t value) {
  registers->all[place_of_argument(number)] = value;
}
static inline long call_number(const struct saved_registers* registers) {
  return (long)registers->spilled[0];
}
static inline long* call_result(struct saved_registers* registers) {
  return (long*)registers->spilled;
}
static inline long result_in(const struct signal_context* context) {
  return (long)context->general[13];
}
static inline uintptr_t link_register(const struct saved_registers* registers) {
  (void)registers;
  return 0;
}

static inline uintptr_t stub_of(const struct saved_registers* registers) {
  return registers->return_address;
}

static inline void restore_registers(struct signal_context* context,
                                     const struct saved_registers* registers, int with_flags) {
  for (int i = 0; i < GENERAL_REGISTERS; ++i) context->general[i] = registers->all[i];
  if (with_flags) context->flags = registers->all[REGISTER_FLAGS];
}
static inline uintptr_t return_address(const struct signal_context* context,
                                       const struct saved_registers* registers) {
  (void)context;
  return registers->return_address;
}

// What rt_sigreturn reads: so many bytes before the context, and so many from it on. The second is
// 0 for a frame that works only where it is.
enum { FRAME_PREFIX = 0 };
static inline size_t movable_size(const struct signal_context* context) { return sizeof *context; }

// The kernel insists on a way back, though our handlers never take it.
static inline struct signal_action action_for(uintptr_t handler, uintptr_t flags) {
  enum { HAS_RESTORER = 0x04000000 };
  return (struct signal_action){handler, flags | HAS_RESTORER, handler, 0};
}

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d;
  register long r8 __asm__("r8") = e;
  register long r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

// New threads and forked children inherit the gs segment.
static inline void use_mirror(uintptr_t base) {
  enum { SET_GS = 0x1001 };
  system_call(SYSCALL_ARCH_PRCTL, SET_GS, (long)base, 0, 0, 0, 0);
}
// hooks.cc has the same skew.
static inline uintptr_t* mirror_entry(uintptr_t base, uintptr_t sp) {
  return (uintptr_t*)(base + (uint32_t)(sp - 0x5a48));
}

// Mends the link at `code`, after it and its target have moved by these distances.
static inline void move_link(uint8_t* code, intptr_t own_shift, intptr_t target_shift) {
  int32_t distance;
  __builtin_memcpy(&distance, code, sizeof distance);
  distance += (int32_t)(target_shift - own_shift);
  __builtin_memcpy(code, &distance, sizeof distance);
}
static inline void set_hidden_address(uint8_t* code, uintptr_t address) {
  __builtin_memcpy(code + 2, &address, sizeof address);  // movabs
}
static inline uintptr_t plain_return_address(uintptr_t address) { return address; }

static inline void flush_code(uintptr_t begin, uintptr_t end) { (void)begin, (void)end; }

// Starts a program as the kernel does: with this stack, and no function to run at its exit.
__attribute__((always_inline, noreturn)) static inline void start_program(uintptr_t entry,
                                                                          const uintptr_t* stack) {
  __asm__ volatile("mov %1, %%rsp; jmp *%0" ::"a"(entry), "c"(stack), "d"(0L) : "memory");
  __builtin_unreachable();
}
