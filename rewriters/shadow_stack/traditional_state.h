// The traditional shadow stack's hidden memory, and what the parts of its runtime share.
//
// A signal abandons any code that holds a pointer to it, which then starts again. So that code must
// be safe to repeat up to the point where it sets `finished`, and can call nothing outside itself.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/runtime/runtime.h"
// After runtime.h, which hides every symbol.
#include "compact_guest.h"

#define RESTARTABLE __attribute__((section(".text.restartable"), flatten))

struct entry {
  uintptr_t sp, address;
  uint32_t tag;  // never 0 in a live entry
};

enum { STACK_LIMIT = 1 << COMPACT_LIMIT_BITS, STACK_COUNT = 1 << COMPACT_COUNT_BITS };

union thread_stack {
  struct {
    uintptr_t zero, top;
    uintptr_t owner;  // its thread pointer, or its id where a register finds the stack; else 0
  };
  struct {
    uint8_t entries[COMPACT_SELF];
    uintptr_t self, base;
    uintptr_t lent_at;  // the sp at a vfork whose child may have left entries; else 0
  };
  uint8_t room[1 << COMPACT_STRIDE_BITS];
};

_Static_assert(sizeof(struct entry) == COMPACT_ENTRY_SIZE, "");
_Static_assert(offsetof(struct entry, address) == COMPACT_ADDRESS, "");
_Static_assert(offsetof(struct entry, tag) == COMPACT_TAG, "");
_Static_assert(offsetof(union thread_stack, top) == COMPACT_TOP, "");

enum { TABLE_SIZE = 1 << 25 };

struct hidden {
  // Where a register finds the stack, the first is always full. It is for threads that have none.
  union thread_stack stacks[STACK_COUNT];
  uint8_t is_retired[STACK_COUNT];  // several threads have its thread pointer
  struct entry table[TABLE_SIZE];   // entries that have left their stack, by their sp
};

// These are in compact_stack.S.
volatile struct hidden* compact_base(void);
extern const uint8_t compact_stubs[];
struct stub_state {
  uint16_t offset, flags;
};
extern const struct stub_state stub_states[];
void compact_signal_entry(void);
extern const uint8_t compact_signal_kept[], compact_signal_blocked[];

// Inserted code calls these.
void compact_slow_path(struct saved_registers* registers);
void compact_switch(struct saved_registers* registers);
void compact_spawn(struct saved_registers* registers);
void compact_part(struct saved_registers* registers);
void compact_exit(struct saved_registers* registers);

int has_own_stack(void);
// Both move the thread's entries to the table.
void empty_own_stack(void);
void release_own_stack(void);

// Every module has the same runtime: this leads from a place in ours to that place in another's.
static inline uintptr_t distance_to(const struct module_record* module) {
  return (uintptr_t)module - (uintptr_t)&this_module;
}
