// What syscall-hook knows about riscv64.
// SPDX-License-Identifier: MIT
#pragma once

#include "isa/generic_hook.h"

enum { PLACE_OF_FRAME_POINTER = 7 };

#define JUMP_REACH (UINT64_C(1) << 20)
enum { LONGEST_EXIT = 8, TRAP_SIZE = 2, TRAP_FILLER = 0, SLOT_REGISTER = 8, GUARDS_BRANCHES = 0 };

static inline void restore_program(struct signal_context* context,
                                   const struct program_registers* registers) {
  for (int i = 2; i < GENERAL_REGISTERS; ++i) context->general[i] = registers->general[i];
  restore_link(context, registers);
}

// Both take the bytes of the program's instruction. Recent kernels allow only the time, so that
// stands in for the counts of cycles and instructions.
static inline uint64_t read_counter(const uint8_t* code, struct program_registers* registers) {
  (void)code, (void)registers;
  uint64_t value;
  __asm__ volatile(".insn i 0x73, 2, %0, zero, -1023" : "=r"(value));
  return value;
}
static inline void give_counter(const uint8_t* code, struct program_registers* registers,
                                uint64_t value) {
  const int number = (code[0] >> 7 | code[1] << 1) & 31;
  if (number == 1) registers->link = value;
  if (number > 2) registers->general[number - 1] = value;
}
