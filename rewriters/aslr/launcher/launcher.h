// What the parts of the launcher share. It runs before the program, and is gone when that starts.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

// It has no relocations, so nothing may go through a table of addresses.
#pragma GCC visibility push(hidden)

#include "rewriters/aslr/launcher/record.h"
#include "rewriters/runtime/linux.h"

enum { SEGMENT_UNUSED = 0, SEGMENT_LOADED = 1, SEGMENT_INTERPRETER = 3 };

struct segment {
  uint32_t type, flags;
  uint64_t offset, address, physical_address, file_size, size, alignment;
};

static inline uintptr_t round_up(uintptr_t value, uintptr_t unit) {
  return (value + unit - 1) & -unit;
}

static inline int protection_of(const struct segment* segment) {
  return (segment->flags & 4 ? PROTECT_READ : 0) | (int)(segment->flags & 2) |
         (segment->flags & 1 ? PROTECT_EXECUTE : 0);
}

// Says `reason` and `detail`, and ends the program as a loader does.
__attribute__((noreturn)) void give_up(const char* reason, const char* detail);

// Inaccessible memory at a random address.
uintptr_t reserve_anywhere(size_t size, uintptr_t alignment);
// Reserves room for the loaded ones among these segments, and gives their bias.
uintptr_t choose_bias(const struct segment* segments, size_t count, uintptr_t alignment);
// Shifts all that is mapped from now on without an address, as libraries are.
void shift_later_mappings(uintptr_t page);

struct interpreter {
  uintptr_t bias, entry;
};
struct interpreter map_interpreter(const char* path, uintptr_t page);

// The rest is in launcher.S.
void launcher_entry(void);
// On a page of its own. Makes the range inaccessible, and starts at `entry` as the kernel would.
void leave_launcher(uintptr_t begin, size_t size, uintptr_t entry, uintptr_t* stack);
