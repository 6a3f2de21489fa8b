// What the rewriter tells the launcher about the file that it is part of.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

// Above all that a kernel or qemu-user maps low, and below where a kernel puts the heap.
#define BASES_START (UINT64_C(1) << 40)
#define BASES_END (UINT64_C(1) << 46)

// Addresses are as the file gives them.
struct launch_record {
  uint64_t address;  // of this record
  uint64_t entry;
  uint64_t alignment;
  uint64_t interpreter_type;   // of the program header that stands in for PT_INTERP
  uint64_t entry_comes_first;  // it is that of syscall-hook, which starts the loader itself
};
