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

// Covers the bytes up to the next entry. Addresses count from the start of the image.
struct map_entry {
  uint32_t address;
  uint32_t original;
  uint16_t stack_depth;  // how far the stack pointer is below the program's own
  uint16_t kind;
};

// Distances count from this record, so that nothing needs relocating.
struct module_record {
  int64_t image;
  int64_t map;
  uint64_t map_size;
};
