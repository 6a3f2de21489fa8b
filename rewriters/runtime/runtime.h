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
  int stack_depth;
  int is_inserted;
};

// Both give back an address that the rewriter had no hand in.
struct origin find_origin(uintptr_t address);
uintptr_t find_moved(uintptr_t original);
// Where to take up inserted code that must not be resumed in the middle; else 0.
uintptr_t find_restart(uintptr_t address);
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

// Runs the program's handler. The second stands in for rt_sigaction, and gives the kernel `entry`.
void on_signal(int signal, struct signal_information* information, struct signal_context* context);
void change_action_with(struct saved_registers* registers, uintptr_t entry);

// For a context in a call of the runtime that lies `distance` from ours. The first gives the
// registers while they are saved. The second makes it seem that the signal came just before the
// call, or just after.
const struct saved_registers* saved_by_call(const struct signal_context* context,
                                            uintptr_t distance);
void abandon_call(struct signal_context* context, uintptr_t distance);
// A word that holds its own address plus this ends the search for the registers.
enum { FENCE_MARK = 0x726c6162 };

// At a random multiple of 64 KiB.
uintptr_t map_hidden(size_t size, int flags);
// `aligned` is such an address.
uintptr_t find_page_size(uintptr_t aligned);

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
// Follows that. It gives 0 until `start_layout` has filled it in.
uintptr_t hidden_address(void);

// To unwinders this is a signal frame.
void call_handler(int signal, struct signal_information* information,
                  struct signal_context* context, uintptr_t handler);
__attribute__((noreturn)) void leave_signal(uintptr_t frame, uintptr_t scrub_begin,
                                            uintptr_t scrub_end);
