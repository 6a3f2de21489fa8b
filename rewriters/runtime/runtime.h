// What the defenses' guest code shares. It is freestanding and uses general registers only.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

// The runtime has no relocations, so nothing may go through a table of addresses.
#pragma GCC visibility push(hidden)

#include "guest.h"
#include "rewriters/runtime/module.h"

enum { PROTECT_READ_WRITE = 3, MAP_UNRESERVED_MEMORY = 0x4022 };

static inline int is_error(long result) { return (unsigned long)result > -4096UL; }

extern struct module_record this_module;
// Gives each rewritten module, this one first, and then null. `cursor` starts as null.
struct module_record* next_module(const void** cursor);

struct origin {
  uintptr_t address;
  unsigned stack_depth;
};

// Both give back an address that the rewriter had no hand in.
struct origin find_origin(uintptr_t address);
uintptr_t find_moved(uintptr_t original);
// As an offset, which gives away nothing about the layout.
uintptr_t offset_in_image(uintptr_t address);

// A check failed at `address`: says so, and raises SIGABRT whatever the program's handlers.
__attribute__((noreturn)) void stop(const char* detail, uintptr_t address);
// The defense cannot be set up. That is no verdict, so the program ends as if it could not load.
__attribute__((noreturn)) void fail(const char* reason);
