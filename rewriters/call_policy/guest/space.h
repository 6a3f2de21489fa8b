// Where the policy's modules lie in one process, and which code has come that it does not know.
//
// Nothing here makes a system call or keeps state of its own, so it serves in the guest and in a
// monitor outside it alike.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>

#include "rewriters/call_policy/guest/tables.h"

enum { MOST_REGIONS = 1000, FOREIGN = -1 };

struct region {
  uintptr_t begin, end;
  uintptr_t bias;
  long module;  // or FOREIGN
};

// It holds no pointer, so a forked child gets a copy of its bytes. All zeros is an empty one.
struct space {
  struct call_set widened;  // what foreign code can reach by its imports
  int is_full;              // some foreign code has no region
  int count;
  struct region regions[MOST_REGIONS];
};

#define ROWS(policy, type, table) ((const type*)((const char*)(policy) + (table).offset))

static inline int holds_call(const struct call_set* set, unsigned long number) {
  return number < CALL_NUMBERS && (set->words[number / 64] >> (number % 64) & 1) != 0;
}

// For the program and its loader, which the kernel maps.
void add_module(const struct policy* policy, struct space* space, uint32_t module, uintptr_t bias);
// For generated code, the vDSO and a defense's own.
void add_foreign_code(struct space* space, uintptr_t begin, uintptr_t end);

// Reads from a file, and returns how many bytes it got.
struct file {
  size_t (*read)(const struct file* file, void* to, uint64_t offset, size_t size);
  long descriptor;
};
// After part of a file was mapped executable. Returns null, or the name of a module of which the
// file is another version: the policy does not hold for it, and the program must not go on.
const char* add_mapped_file(const struct policy* policy, struct space* space,
                            const struct file* file, uint64_t offset, uintptr_t begin,
                            uintptr_t end);

// Null where no code is known to lie.
const struct region* region_at(const struct space* space, uintptr_t address);
