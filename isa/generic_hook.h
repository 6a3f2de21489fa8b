// What syscall-hook knows about any ISA that follows the kernel's generic ABI.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"

enum { SYSCALL_BRK = 214, SYSCALL_FSTAT = 80, SYSCALL_PKEY_MPROTECT = 288 };
enum { SYSCALL_RT_SIGRETURN = 139, SYSCALL_RT_SIGPENDING = 136, SYSCALL_IO_PGETEVENTS = 292 };
enum { SYSCALL_FACCESSAT = 48, SYSCALL_GETPPID = 173, SYSCALL_RT_SIGTIMEDWAIT = 137 };

// All that lies between the hook's stack pointer and the program's, after the state and the mask.
struct program_registers {
  uintptr_t general[GENERAL_REGISTERS];  // the link register leads back to the trampoline
  uintptr_t flags;
  uintptr_t link;
  // No ABI here has a red zone, but Go keeps a frame pointer and a new thread's arguments there.
  uintptr_t untouched[7];
};
enum { SAVED_SIZE = offsetof(struct program_registers, untouched) };

static inline void read_call(const struct program_registers* registers, long* number_and_six) {
  number_and_six[0] = (int)registers->general[NUMBER_REGISTER];
  for (int i = 0; i < 6; ++i) number_and_six[1 + i] = (long)registers->general[FIRST_ARGUMENT + i];
}
static inline void set_result(struct program_registers* registers, long result, uintptr_t next) {
  (void)next;
  registers->general[FIRST_ARGUMENT] = result;
}
static inline uintptr_t program_link(const struct program_registers* registers) {
  return registers->link;
}
static inline uintptr_t way_back(const struct program_registers* registers) {
  return registers->general[LINK_REGISTER];
}

// For a context in which the trampoline has made its call, and the registers are not saved.
static inline uintptr_t unsaved_way_back(const struct signal_context* context,
                                         const struct program_registers* registers) {
  (void)registers;
  return context->general[LINK_REGISTER];
}
static inline void restore_link(struct signal_context* context,
                                const struct program_registers* registers) {
  context->general[LINK_REGISTER] = registers->link;
}
