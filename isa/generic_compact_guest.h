// What the traditional shadow stack's runtime knows about any ISA on which stubs do its work.
// SPDX-License-Identifier: MIT
#pragma once

#include "isa/compact_layout.h"

enum { HAS_STACK_REGISTER = 0, SPILL_DEPTH = 16, CONTEXT_ABOVE_HANDLER = FRAME_PREFIX };
enum { SIGNAL_REGISTER = FIRST_ARGUMENT };

static inline uintptr_t stack_register(void) { return 0; }
static inline void set_stack_register(uintptr_t address) { (void)address; }

// The including file names these registers, by their places in `general`.
static inline volatile uintptr_t* request_in(struct saved_registers* registers) {
  return &registers->general[ADDRESS_REGISTER];
}
static inline uintptr_t function_in(const struct saved_registers* registers) {
  return registers->general[FUNCTION_REGISTER];
}
static inline uintptr_t* return_slot(struct saved_registers* registers, uintptr_t sp) {
  (void)sp;
  return &registers->spilled[1];
}
static inline uintptr_t caller_of_leaf(const struct signal_context* context) {
  return context->general[LINK_REGISTER];
}

static inline void return_from_stub(struct signal_context* context, unsigned state) {
  for (int i = 0; (state & STUB_WORKING) != 0 && i < STUB_FRAME_SIZE / 8; ++i) {
    context->general[FIRST_STUB_REGISTER + i] = ((const uintptr_t*)context->sp)[i];
  }
  if ((state & STUB_FRAMED) != 0) context->sp += STUB_FRAME_SIZE;
  if ((state & STUB_UNFINISHED) != 0) context->general[TAG_REGISTER] = 0;
  context->pc = context->general[LINK_REGISTER];
}

// For code that is just about to call a stub, or just back from one.
static inline void restore_link(struct signal_context* context) {
  context->general[LINK_REGISTER] = context->general[ADDRESS_REGISTER];
}
