// What the traditional shadow stack's runtime knows about x86_64.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"
#include "isa/compact_layout.h"

// The base of gs is the thread's stack. A new thread inherits it.
enum { HAS_STACK_REGISTER = 1, SPILL_DEPTH = RED_ZONE + 24, CONTEXT_ABOVE_HANDLER = 8 };
// Places among the general registers: rdi, rbx, and those that a handler's entry needs besides.
enum { SIGNAL_REGISTER = 8, KEEPER_REGISTER = 11, ENTRY_REGISTERS = 0 };

static inline uintptr_t stack_register(void) {
  uintptr_t address;
  __asm__ volatile("mov %%gs:%c1, %0" : "=r"(address) : "i"(COMPACT_SELF));
  return address;
}
static inline void set_stack_register(uintptr_t address) { use_mirror(address); }
static inline uintptr_t thread_pointer(void) { return 0; }

static inline volatile uintptr_t* request_in(struct saved_registers* registers) {
  return &registers->all[3];  // r11
}
static inline uintptr_t function_in(const struct saved_registers* registers) {
  return registers->all[13];  // rax
}
static inline uintptr_t* return_slot(struct saved_registers* registers, uintptr_t sp) {
  (void)registers;
  return (uintptr_t*)sp;
}
static inline uintptr_t caller_of_leaf(const struct signal_context* context) {
  return *(const uintptr_t*)context->sp;
}

// There are no stubs.
static inline void return_from_stub(struct signal_context* context, unsigned state) {
  (void)context, (void)state;
}
static inline void restore_link(struct signal_context* context) { (void)context; }

// Returns to the thunk, which restores every register, and clears the stack on the way. A signal
// could not clear what lay below the red zone.
#define RETURN_WITHOUT_TRACE(registers)                                             \
  __asm__ volatile(                                                                 \
      "mov %%rsp, %%rax; 1: movq $0, (%%rax); add $8, %%rax; cmp %0, %%rax; jb 1b;" \
      "mov %0, %%rsp; and $-16, %%rsp; push %1; ret" ::"b"(registers),              \
      "c"(__builtin_return_address(0))                                              \
      : "rax", "cc", "memory")
