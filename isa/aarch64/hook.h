// What syscall-hook knows about aarch64.
// SPDX-License-Identifier: MIT
#pragma once

#include "isa/generic_hook.h"

enum { PLACE_OF_FRAME_POINTER = 29 };

#define JUMP_REACH (UINT64_C(128) << 20)
enum { LONGEST_EXIT = 4, TRAP_SIZE = 4, TRAP_FILLER = 0, SLOT_REGISTER = 19, GUARDS_BRANCHES = 1 };

static inline void restore_program(struct signal_context* context,
                                   const struct program_registers* registers) {
  for (int i = 0; i < GENERAL_REGISTERS; ++i) context->general[i] = registers->general[i];
  context->flags = (context->flags & ~0xf0000000UL) | registers->flags;
  restore_link(context, registers);
}

// Both take the bytes of the program's instruction.
static inline uint64_t read_counter(const uint8_t* code, struct program_registers* registers) {
  (void)code, (void)registers;
  uint64_t value;
  __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
  return value;
}
static inline void give_counter(const uint8_t* code, struct program_registers* registers,
                                uint64_t value) {
  const int number = code[0] & 31;
  if (number == LINK_REGISTER) registers->link = value;
  if (number < LINK_REGISTER) registers->general[number] = value;
}
