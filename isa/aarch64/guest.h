// What the guest runtime knows about Linux on aarch64.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

enum { GENERAL_REGISTERS = 31, FIRST_ARGUMENT = 0, NUMBER_REGISTER = 8, LINK_REGISTER = 30 };
enum { RUNTIME_CALL_SIZE = 4, SECOND_HALF_OF_LINK = 0 };

struct signal_action {
  uintptr_t handler, flags, restorer, mask;
};

struct signal_context {
  uintptr_t before[5];
  uint64_t mask;
  uintptr_t between[17];
  uintptr_t general[GENERAL_REGISTERS];
  uintptr_t sp, pc, flags, padding;
  uint32_t records[1024];  // each starts with its kind and its size
};

#include "isa/generic_guest.h"

static inline void restore_registers(struct signal_context* context,
                                     const struct saved_registers* registers, int with_flags) {
  for (int i = 0; i < GENERAL_REGISTERS; ++i) context->general[i] = registers->general[i];
  if (with_flags) context->flags = (context->flags & ~0xf0000000UL) | registers->flags;
}

// What rt_sigreturn reads from the context on; 0 for a frame that works only where it is.
static inline size_t movable_size(const struct signal_context* context) {
  enum { CONTINUED_ELSEWHERE = 0x45585401 };
  for (size_t at = 0; at < 1023 && context->records[at + 1] >= 16;
       at += context->records[at + 1] / 4) {
    if (context->records[at] == CONTINUED_ELSEWHERE) return 0;
  }
  return sizeof *context;
}

// Mends the link at `code`, after it and its target have moved by these distances.
static inline void move_link(uint8_t* code, intptr_t own_shift, intptr_t target_shift) {
  uint32_t* word = (uint32_t*)code;
  if ((*word & 0x9f000000) != 0x90000000) {  // b, bl
    *word = (*word & 0xfc000000) | ((*word + ((target_shift - own_shift) / 4)) & 0x03ffffff);
    return;
  }
  // An adrp, whose target never moves.
  const uint32_t pages = ((*word >> 3 & 0x1ffffc) | (*word >> 29 & 3)) +
                         (((uintptr_t)code - own_shift) >> 12) - ((uintptr_t)code >> 12);
  *word = (*word & 0x9f00001f) | (pages & 3) << 29 | (pages & 0x1ffffc) << 3;
}
static inline void set_hidden_address(uint8_t* code, uintptr_t address) {
  uint32_t* words = (uint32_t*)code;  // movz and movk
  words[0] |= (address >> 32 & 0xffff) << 5;
  words[1] |= (address >> 16 & 0xffff) << 5;
}

// Without the signature of pointer authentication.
static inline uintptr_t plain_return_address(uintptr_t address) {
  register uintptr_t x30 __asm__("x30") = address;
  __asm__("hint 7" : "+r"(x30));  // xpaclri
  return x30;
}

static inline void flush_code(uintptr_t begin, uintptr_t end) {
  uintptr_t sizes;
  __asm__ volatile("mrs %0, ctr_el0" : "=r"(sizes));
  const uintptr_t data = 4UL << (sizes >> 16 & 15), code = 4UL << (sizes & 15);
  for (uintptr_t at = begin & -data; at < end; at += data)
    __asm__ volatile("dc cvau, %0" ::"r"(at) : "memory");
  __asm__ volatile("dsb ish" ::: "memory");
  for (uintptr_t at = begin & -code; at < end; at += code)
    __asm__ volatile("ic ivau, %0" ::"r"(at) : "memory");
  __asm__ volatile("dsb ish; isb" ::: "memory");
}

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = a;
  register long x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c;
  register long x3 __asm__("x3") = d;
  register long x4 __asm__("x4") = e;
  register long x5 __asm__("x5") = f;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}

// Starts a program as the kernel does: with this stack, and no function to run at its exit.
__attribute__((always_inline, noreturn)) static inline void start_program(uintptr_t entry,
                                                                          const uintptr_t* stack) {
  __asm__ volatile("mov sp, %1; mov x0, 0; ret %0" ::"r"(entry), "r"(stack) : "x0", "memory");
  __builtin_unreachable();
}
