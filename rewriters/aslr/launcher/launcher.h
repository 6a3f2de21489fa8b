// What the parts of the launcher share. It runs before the program, and is gone when that starts.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/aslr/launcher/record.h"
#include "rewriters/runtime/launching/launching.h"

// Inaccessible memory at a random address.
uintptr_t reserve_anywhere(size_t size, uintptr_t alignment);
// Shifts all that is mapped from now on without an address, as libraries are.
void shift_later_mappings(uintptr_t page);

// The rest is in launcher.S.
void launcher_entry(void);
// On a page of its own. Makes the range inaccessible, and starts at `entry` as the kernel would.
void leave_launcher(uintptr_t begin, size_t size, uintptr_t entry, uintptr_t* stack);
