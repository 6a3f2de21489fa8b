// What syscall-hook knows about x86_64.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"

enum { SYSCALL_BRK = 12, SYSCALL_FSTAT = 5, SYSCALL_PKEY_MPROTECT = 329 };
enum { SYSCALL_RT_SIGRETURN = 15, SYSCALL_RT_SIGPENDING = 127, SYSCALL_IO_PGETEVENTS = 333 };
enum { SYSCALL_FACCESSAT = 269, SYSCALL_GETPPID = 110, SYSCALL_RT_SIGTIMEDWAIT = 128 };

enum { PLACE_OF_FRAME_POINTER = 10 };

#define JUMP_REACH (UINT64_C(1) << 31)
enum {
  LONGEST_EXIT = 5,
  TRAP_SIZE = 1,
  TRAP_FILLER = 0x06,
  SLOT_REGISTER = 11,
  GUARDS_BRANCHES = 0
};

// All that lies between the hook's stack pointer and the program's, after the state and the mask.
struct program_registers {
  uintptr_t general[GENERAL_REGISTERS], flags;
  uintptr_t way_back;
  uint8_t red_zone[RED_ZONE];
};
enum { SAVED_SIZE = offsetof(struct program_registers, red_zone) };
enum { PLACE_OF_R11 = 3, PLACE_OF_RDX = 12, PLACE_OF_RAX = 13, PLACE_OF_RCX = 14 };

static inline void read_call(const struct program_registers* registers, long* number_and_six) {
  number_and_six[0] = (int)registers->general[PLACE_OF_RAX];
  for (int i = 0; i < 6; ++i)
    number_and_six[1 + i] = (long)registers->general[place_of_argument(i)];
}
// As the instruction does, it leaves the next address and the flags in two more registers.
static inline void set_result(struct program_registers* registers, long result, uintptr_t next) {
  registers->general[PLACE_OF_RAX] = result;
  registers->general[PLACE_OF_RCX] = next;
  registers->general[PLACE_OF_R11] = registers->flags;
}
static inline uintptr_t program_link(const struct program_registers* registers) {
  (void)registers;
  return 0;
}
static inline uintptr_t way_back(const struct program_registers* registers) {
  return registers->way_back;
}

// For a context in which the trampoline has made its call, and the registers are not saved.
static inline uintptr_t unsaved_way_back(const struct signal_context* context,
                                         const struct program_registers* registers) {
  (void)context;
  return registers->way_back;
}
static inline void restore_link(struct signal_context* context,
                                const struct program_registers* registers) {
  (void)context, (void)registers;
}
static inline void restore_program(struct signal_context* context,
                                   const struct program_registers* registers) {
  for (int i = 0; i < GENERAL_REGISTERS; ++i) context->general[i] = registers->general[i];
  const uintptr_t saved_flags = 0xcd5;  // those of arithmetic, and the direction
  context->flags = (context->flags & ~saved_flags) | (registers->flags & saved_flags);
}

// Both take the bytes of the program's instruction.
static inline uint64_t read_counter(const uint8_t* code, struct program_registers* registers) {
  if (code[1] == 0x31) return __builtin_ia32_rdtsc();
  unsigned processor;
  const uint64_t value = __builtin_ia32_rdtscp(&processor);
  registers->general[PLACE_OF_RCX] = processor;
  return value;
}
static inline void give_counter(const uint8_t* code, struct program_registers* registers,
                                uint64_t value) {
  (void)code;
  registers->general[PLACE_OF_RAX] = (uint32_t)value;
  registers->general[PLACE_OF_RDX] = value >> 32;
}
