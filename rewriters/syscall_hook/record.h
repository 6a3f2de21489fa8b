// What the rewriter tells the hook's runtime about the file that it is part of.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

// The type of a program header that marks a hooked program, and of a section that lists the sites
// of a library whose code was moved.
enum { HOOK_SEGMENT = 0x6000726d, SITES_SECTION = 0x6fff726d };
enum { POOL_SIZE = 65536 };

enum {
  SITE_IS_DOUBTFUL = 1,     // the runtime is to judge whether it is code
  SITE_STANDS_ALONE = 2,    // the bytes around it belong to another defense
  SITE_IS_DEFENSES = 4,     // in that defense's runtime
  SITE_MAY_BE_ENTERED = 8,  // by ways that following its function does not find
};

// In the order of their addresses.
struct listed_site {
  uint64_t address;
  uint32_t before, after;  // the bytes of its function on either side of the address
  uint32_t flags;
  uint32_t closed;  // so many bytes before it, and itself, are entered only at their start
};

enum { UNHOOKED_QUIET, UNHOOKED_WARN, UNHOOKED_STOP };

struct hook_range {
  uint64_t begin, end;
};

// Addresses are as the file gives them.
struct hook_record {
  uint64_t address;  // of this record
  uint64_t entry;
  uint64_t interpreter_type;  // of the program header that stands in for PT_INTERP
  uint64_t pool;              // is reserved, beside the program
  struct hook_range sites;
  uint64_t options;
  uint64_t unhooked;
  uint64_t plugin, plugin_entry;
  struct hook_range plugin_code, plugin_relocations;
  struct hook_range plugin_data;  // empty, at the end of its code, if it has none
  uint64_t attachment;
};
