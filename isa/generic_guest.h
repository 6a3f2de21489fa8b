// What the guest runtime knows about any ISA that follows the kernel's generic ABI.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
  SYSCALL_FORK = -2,  // there are no such calls
  SYSCALL_VFORK = -3,
  SYSCALL_EPOLL_PWAIT = 22,
  SYSCALL_OPENAT = 56,
  SYSCALL_CLOSE = 57,
  SYSCALL_READ = 63,
  SYSCALL_WRITE = 64,
  SYSCALL_READV = 65,
  SYSCALL_WRITEV = 66,
  SYSCALL_PREAD = 67,
  SYSCALL_PWRITE = 68,
  SYSCALL_PREADV = 69,
  SYSCALL_PWRITEV = 70,
  SYSCALL_SENDFILE = 71,
  SYSCALL_PSELECT = 72,
  SYSCALL_PPOLL = 73,
  SYSCALL_EXIT = 93,
  SYSCALL_EXIT_GROUP = 94,
  SYSCALL_WAITID = 95,
  SYSCALL_FUTEX = 98,
  SYSCALL_TIMER_CREATE = 107,
  SYSCALL_TIMER_SETTIME = 110,
  SYSCALL_SCHED_YIELD = 124,
  SYSCALL_TGKILL = 131,
  SYSCALL_RT_SIGSUSPEND = 133,
  SYSCALL_RT_SIGACTION = 134,
  SYSCALL_RT_SIGPROCMASK = 135,
  SYSCALL_GETPID = 172,
  SYSCALL_GETEUID = 175,
  SYSCALL_GETTID = 178,
  SYSCALL_SHMGET = 194,
  SYSCALL_SHMCTL = 195,
  SYSCALL_SHMAT = 196,
  SYSCALL_SENDTO = 206,
  SYSCALL_RECVFROM = 207,
  SYSCALL_SENDMSG = 211,
  SYSCALL_RECVMSG = 212,
  SYSCALL_MUNMAP = 215,
  SYSCALL_MREMAP = 216,
  SYSCALL_CLONE = 220,
  SYSCALL_EXECVE = 221,
  SYSCALL_MMAP = 222,
  SYSCALL_MPROTECT = 226,
  SYSCALL_MADVISE = 233,
  SYSCALL_RT_TGSIGQUEUEINFO = 240,
  SYSCALL_RECVMMSG = 243,
  SYSCALL_WAIT4 = 260,
  SYSCALL_SENDMMSG = 269,
  SYSCALL_GETRANDOM = 278,
  SYSCALL_EXECVEAT = 281,
  SYSCALL_PREADV2 = 286,
  SYSCALL_PWRITEV2 = 287,
  SYSCALL_CLONE3 = 435,
  SYSCALL_EPOLL_PWAIT2 = 441,
};

#define ANY_STACK_ALIGNMENT

enum { RED_ZONE = 0, TRAP_BYTE = 0 };
// A signal frame starts with the signal's description.
enum { FRAME_PREFIX = 128 };

// The including file names these registers, by their places in `general`.
struct saved_registers {
  uintptr_t cookie, finished;
  uintptr_t general[GENERAL_REGISTERS], flags;
  uintptr_t spilled[2];  // the link register second
  uintptr_t extra[2];
};

static inline long argument(const struct saved_registers* registers, int number) {
  return (long)registers->general[FIRST_ARGUMENT + number];
}
static inline void set_argument(struct saved_registers* registers, int number, uintptr_t value) {
  registers->general[FIRST_ARGUMENT + number] = value;
}
static inline long call_number(const struct saved_registers* registers) {
  return (long)registers->general[NUMBER_REGISTER];
}
static inline long* call_result(struct saved_registers* registers) {
  return (long*)&registers->general[FIRST_ARGUMENT];
}
static inline long result_in(const struct signal_context* context) {
  return (long)context->general[FIRST_ARGUMENT];
}
static inline uintptr_t link_register(const struct saved_registers* registers) {
  return registers->spilled[1];
}
static inline uintptr_t stub_of(const struct saved_registers* registers) {
  return registers->general[LINK_REGISTER];
}
static inline uintptr_t return_address(const struct signal_context* context,
                                       const struct saved_registers* registers) {
  (void)registers;
  return context->general[LINK_REGISTER];
}

static inline struct signal_action action_for(uintptr_t handler, uintptr_t flags) {
  return (struct signal_action){.handler = handler, .flags = flags};
}

// No register is set aside for it: hooks load the base, or hold it as a constant.
static inline void use_mirror(uintptr_t base) { (void)base; }
static inline uintptr_t* mirror_entry(uintptr_t base, uintptr_t sp) {
  return (uintptr_t*)(base + (uint32_t)sp);
}
