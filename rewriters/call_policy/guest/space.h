// Where the policy's modules lie in one process, and which code has come that it does not know.
//
// Nothing here makes a system call or keeps state of its own, so it serves in the guest and in a
// monitor outside it alike.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>

#include "rewriters/call_policy/guest/tables.h"

enum { MOST_REGIONS = 1000, FOREIGN = -1, DEFENSE = -2 };

struct region {
  uintptr_t begin, end;
  uintptr_t bias;
  long module;  // or FOREIGN, or DEFENSE
};

// It holds no pointer, so a forked child gets a copy of its bytes. All zeros is an empty one.
struct space {
  struct call_set widened;  // what foreign code can reach by its imports
  int is_full;              // some foreign code has no region
  int lacks_loader;
  int has_foreign_files;
  int is_interposed;  // one of them came before the libraries, and may stand in for their functions
  int count;
  struct region regions[MOST_REGIONS];
};

#define ROWS(policy, type, table) ((const type*)((const char*)(policy) + (table).offset))

static inline int holds_call(const struct call_set* set, unsigned long number) {
  return number < CALL_NUMBERS && (set->words[number / 64] >> (number % 64) & 1) != 0;
}

static inline const char* text_at(const struct policy* policy, uint32_t offset) {
  return ROWS(policy, char, policy->text) + offset;
}

// Empty for a number that is no call's.
static inline const char* name_of_call(const struct policy* policy, unsigned long number) {
  if (number >= CALL_NUMBERS) return "";
  return text_at(policy, ROWS(policy, struct call_name, policy->call_names)[number].name);
}

// In a table whose records start with a uint32_t, by which they are sorted. Null if none has it.
const void* find_record(const struct policy* policy, struct table table, size_t size, uint64_t key);

// For the program and its loader, which the kernel maps.
void add_module(const struct policy* policy, struct space* space, uint32_t module, uintptr_t bias);
// The program's handlers return there, but it makes no call of the program's.
void add_own_code(struct space* space, uintptr_t begin, uintptr_t end);
// For generated code and the vDSO.
void add_foreign_code(struct space* space, uintptr_t begin, uintptr_t end);

// Reads from a file, and returns how many bytes it got.
struct file {
  size_t (*read)(const struct file* file, void* to, uint64_t offset, size_t size);
  long descriptor;
};
int is_module(const struct module* module, const struct file* file);
// After part of a file was mapped executable. Returns null, or the name of a module of which the
// file is another version: the policy does not hold for it, and the program must not go on.
const char* add_mapped_file(const struct policy* policy, struct space* space,
                            const struct file* file, uint64_t offset, uintptr_t begin,
                            uintptr_t end);

// Null where no code is known to lie.
const struct region* region_at(const struct space* space, uintptr_t address);
int is_foreign(const struct space* space, uintptr_t address);
// Whether code that the policy does not describe may be behind this call.
int is_widened(const struct policy* policy, const struct space* space, unsigned long number);
// The allowlist. `pc` is the address after the instruction.
int is_callable(const struct policy* policy, const struct space* space, unsigned long number,
                uintptr_t pc);
