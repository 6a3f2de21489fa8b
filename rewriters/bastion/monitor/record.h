// What the rewriter tells the monitor about the file that it is part of.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

// The type of a program header that covers the policy.
enum { MONITOR_SEGMENT = 0x6000726e };

// Addresses are as the file gives them.
struct monitor_record {
  uint64_t address;  // of this record
  uint64_t entry;
  uint64_t interpreter_type;  // of the program header that stands in for PT_INTERP
  uint64_t policy;
  uint64_t sites, site_count;  // as the hook lists them, if the code was moved
  uint64_t image, relocations, relocations_end;
};
