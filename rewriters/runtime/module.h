// What the rewriter tells the guest runtime about the file that it is part of.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

enum map_kind {
  MAP_ORIGINAL,  // not ours
  MAP_COPY,      // instructions as they were, from `original` on
  MAP_INSERTED,  // all stands for the one instruction at `original`
  MAP_JUMP,      // the same, but no place to resume at
};

// Added to a stack depth, for code that a signal takes back to the start of its entry.
enum { DEPTH_RESTARTS = 1 };

// Covers the bytes up to the next entry. Addresses count from the start of the image.
struct map_entry {
  uint32_t address;
  uint32_t original;
  int16_t stack_depth;  // how far the stack pointer is below the program's own
  uint16_t kind;
};

// In the dynamic section, from the range left to operating systems: the module_record's address.
enum { DYNAMIC_TAG_MODULE = 0x6f00726c };

// Distances count from this record, so that nothing needs relocating.
struct module_record {
  int64_t image;
  int64_t map;
  uint64_t map_size;
  uintptr_t loader;   // its list of modules; 0 in a static program
  uintptr_t started;  // the result of the IFUNC that starts the runtime
  uintptr_t shadow_mirror;
  uintptr_t canary;
};
