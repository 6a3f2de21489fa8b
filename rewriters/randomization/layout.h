// What the rewriter tells the guest runtime about code that it may hide and move.
//
// The file's bodies are a template. The guest copies them unit by unit, and mends the far links.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

enum layout_flag {
  LAYOUT_SCATTERS = 1 << 0,  // bodies leave the place that the file gives them
  LAYOUT_SHUFFLES = 1 << 1,
  LAYOUT_EXECUTE_ONLY = 1 << 2,
  LAYOUT_LIVE = 1 << 3,  // the runtime follows threads and signals, so that the layout can change
  LAYOUT_KEEPS_OFFSETS = 1 << 4,  // every address in the template goes on naming its code
  LAYOUT_HIDES_MIRROR = 1 << 5,
  LAYOUT_ON_TIMER = 1 << 6,
  LAYOUT_ON_INPUT = 1 << 7,
  LAYOUT_ON_FORK = 1 << 8,
  LAYOUT_ON_CRASH = 1 << 9,
  LAYOUT_CHECKS_RETURNS = 1 << 10,
};

enum { UNIT_ALIGNMENT = 16 };

// Every address in these tables counts from the start of the image.
struct span {
  uint32_t begin, end;
};

// Unit 0 is all that stays. The others lie in order, and one more entry ends the last.
struct unit {
  uint32_t begin;
  uint32_t first_fixup;
};

#define FIXUP_HIDDEN_ADDRESS UINT32_MAX
struct fixup {
  uint32_t address;
  uint32_t target;  // a unit
};

enum admission {
  ADMITS_CALLS = 1 << 0,
  ADMITS_JUMPS = 1 << 1,      // from any function
  ADMITS_OWN_JUMPS = 1 << 2,  // from its own family: a function with its cold parts
  ADMITS_RESUMING = 1 << 3,   // a jump, if the frame is live
};
struct target {
  uint32_t address;
  uint32_t admits;
};

struct checked_function {
  struct span code;  // where it was
  uint32_t family : 31;
  uint32_t open : 1;  // any of its instructions may be a case of its switches
};

// What a branch tells the entry check of itself, above its family.
enum branch_tag { BRANCH_CALLS = 1 << 29, BRANCH_SWITCHES_STACK = 1 << 28 };
// Families below this number have labels, and so a part of the cache to themselves.
static inline uint32_t salt_of(uint32_t family, uint32_t labeled_families, uint32_t first_salt) {
  return family < labeled_families ? 8 * (1 + ((first_salt + family) % 120000)) : 0;
}

// It lies among the runtime's constants, so the program cannot change it.
struct layout_record {
  int64_t image;  // from this record
  uint32_t flags, period_ms;
  uint32_t labeled_families, first_salt;
  struct span runtime, bodies, stubs, region;
  // Each of these is the place of a table.
  struct span units, fixups, targets, functions;
  struct span segments;   // of spans: the original code, which holds the trampolines
  struct span pure_code;  // of spans: what nothing reads
};
