// What the defenses' guest code shares. It is freestanding and uses general registers only.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

// The runtime has no relocations, so nothing may go through a table of addresses.
#pragma GCC visibility push(hidden)

#include "guest.h"
#include "rewriters/runtime/linux.h"
#include "rewriters/runtime/module.h"

// One mirror serves all stacks, since the low 32 bits of the stack pointer index it.
#define MIRROR_SIZE ((UINT64_C(1) << 32) + (UINT64_C(2) * 65536))

void* memcpy(void* to, const void* from, size_t size);
void* memset(void* to, int byte, size_t size);
// Fails the program if the kernel refuses. An empty range is fine.
void protect(uintptr_t begin, uintptr_t end, int protection);

extern struct module_record this_module;
// Gives each rewritten module, this one first, and then null. `cursor` starts as null.
struct module_record* next_module(const void** cursor);
// Whether it lies in the code or constants of any file that the loader has mapped.
int is_in_loaded_file(uintptr_t address);

struct origin {
  uintptr_t address;
  unsigned stack_depth;
  int is_inserted;
};

// Both give back an address that the rewriter had no hand in.
struct origin find_origin(uintptr_t address);
uintptr_t find_moved(uintptr_t original);
// As an offset, which gives away nothing about the layout.
uintptr_t offset_in_image(uintptr_t address);

// Between where a body is and where the file has it. They too give back any other address.
uintptr_t to_template(uintptr_t address);
uintptr_t from_template(uintptr_t address);
// Steps back from the middle of a far link, whose first half holds a body's address.
uintptr_t start_of_link(uintptr_t address);
void clear_body_addresses(struct signal_context* context);

// Makes a context, and the signal's address, those that the original program would have had.
void show_origin(int signal, struct signal_information* information, struct signal_context* context,
                 struct origin origin);

// A check failed at `address`: says so, and raises SIGABRT whatever the program's handlers.
__attribute__((noreturn)) void stop(const char* detail, uintptr_t address);
// The defense cannot go on. That is no verdict, so the program ends as if it could not load.
__attribute__((noreturn)) void fail(const char* reason);
// Tells related processes, for a defense that answers crashes.
void report_crash(void);

// The rest is in guest.S.
void call_with_saved_registers(void);
enum { CALL_UNSAVED, CALL_SAVED, CALL_BURIED, CALL_RESTORED, CALL_OUTSIDE, CALL_ALL_BUT_FLAGS };
struct call_window {
  uint16_t offset;
  int16_t distance;
  uint16_t state;
};
extern const struct call_window call_windows[];

// More than any of the runtime's calls needs. The thunk itself clears half of it.
enum { DEEP_SCRUB = 1024 };
void scrub_stack(size_t size);

// To unwinders this is a signal frame.
void call_handler(int signal, struct signal_information* information,
                  struct signal_context* context, uintptr_t handler);
__attribute__((noreturn)) void leave_signal(uintptr_t frame, uintptr_t scrub_begin,
                                            uintptr_t scrub_end);
