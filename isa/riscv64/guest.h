// What the guest runtime knows about Linux on riscv64.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

// From x1 on.
enum { GENERAL_REGISTERS = 31, FIRST_ARGUMENT = 9, NUMBER_REGISTER = 16, LINK_REGISTER = 0 };
enum { RUNTIME_CALL_SIZE = 8, SECOND_HALF_OF_LINK = 4 };

struct signal_action {
  uintptr_t handler, flags, mask;
};

struct signal_context {
  uintptr_t before[5];
  uint64_t mask;
  uintptr_t between[16];
  uintptr_t pc;
  union {
    uintptr_t general[GENERAL_REGISTERS];
    struct {
      uintptr_t ra, sp;
    };
  };
  uintptr_t floating[65];
  uintptr_t extension;  // the header of the first, or 0
};

#include "isa/generic_guest.h"

// The runtime never changes gp and tp.
static inline void restore_registers(struct signal_context* context,
                                     const struct saved_registers* registers, int with_flags) {
  (void)with_flags;
  context->ra = registers->general[LINK_REGISTER];
  for (int i = 4; i < GENERAL_REGISTERS; ++i) context->general[i] = registers->general[i];
}

// What rt_sigreturn reads from the context on; 0 for a frame that works only where it is.
static inline size_t movable_size(const struct signal_context* context) {
  enum { VECTOR_STATE = 0x53465457 };
  return (uint32_t)context->extension == VECTOR_STATE ? 0 : sizeof *context;
}

// For an auipc or lui, and the instruction after it that adds the low bits. Both may be misaligned.
static inline void add_to_pair(uint8_t* code, intptr_t more) {
  uint16_t* halves = (uint16_t*)code;
  const uint32_t high = (uint32_t)halves[1] << 16 | (halves[0] & 0xf000U);
  const uint32_t sum = high + (uint32_t)((int16_t)halves[3] >> 4) + (uint32_t)more;
  halves[0] = (halves[0] & 0xfff) | ((sum + 0x800) & 0xf000);
  halves[1] = (sum + 0x800) >> 16;
  halves[3] = (halves[3] & 15) | sum << 4;
}
// Mends the link at `code`, after it and its target have moved by these distances.
static inline void move_link(uint8_t* code, intptr_t own_shift, intptr_t target_shift) {
  add_to_pair(code, target_shift - own_shift);
}
static inline void set_hidden_address(uint8_t* code, uintptr_t address) {
  add_to_pair(code, (intptr_t)(address >> 16));  // a shift follows
}

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long a7 __asm__("a7") = number;
  register long a0 __asm__("a0") = a;
  register long a1 __asm__("a1") = b;
  register long a2 __asm__("a2") = c;
  register long a3 __asm__("a3") = d;
  register long a4 __asm__("a4") = e;
  register long a5 __asm__("a5") = f;
  __asm__ volatile("ecall"
                   : "+r"(a0)
                   : "r"(a7), "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5)
                   : "memory");
  return a0;
}

static inline uintptr_t plain_return_address(uintptr_t address) { return address; }

static inline void flush_code(uintptr_t begin, uintptr_t end) {
  enum { SYSCALL_FLUSH_ICACHE = 259 };
  system_call(SYSCALL_FLUSH_ICACHE, (long)begin, (long)end, 0, 0, 0, 0);
}

// Starts a program as the kernel does: with this stack, and no function to run at its exit.
__attribute__((always_inline, noreturn)) static inline void start_program(uintptr_t entry,
                                                                          const uintptr_t* stack) {
  __asm__ volatile("mv sp, %1; li a0, 0; jr %0" ::"r"(entry), "r"(stack) : "a0", "memory");
  __builtin_unreachable();
}
