// What guests need that differs by ISA. Each machine_ISA.h defines the same names.
//
// The three `with_state_` routines load every register from `state_in`, do one thing, and store
// every register in `state_out`:
//   with_state_syscall  makes a system call
//   with_state_load     loads from the address in FIRST_ARGUMENT to SCRATCH, at `state_load_site`
//   with_state_spin     repeats that load until it gives something other than 0
#pragma once

#include <signal.h>
#include <sys/auxv.h>
#include <ucontext.h>

#include "check.h"

struct state {
  uint64_t general[32];   // offset 0; numbered as in a signal context
  uint64_t vector[64];    // offset 256
  uint64_t red_zone[16];  // offset 768
  uint64_t flags;         // offset 896
};
__attribute__((visibility("hidden"), aligned(16))) struct state state_in, state_out;

// Hidden, because an aarch64 GOT entry cannot refer to a local label.
#pragma GCC visibility push(hidden)
void with_state_syscall(void);
void with_state_load(void);
void with_state_spin(void);
// Overwrites the flags and all registers that a function may.
void scramble_registers(void);
void run_illegal_instruction(void);
void run_privileged_instruction(void);
void run_breakpoint(void);
// Gives 42, by way of data in the text section and the oddest control flow that the ISA allows.
long run_odd_code(void);
extern const char state_load_site[];
#pragma GCC visibility pop

#if defined(__x86_64__)
#include "machine_x86_64.h"
#elif defined(__aarch64__)
#include "machine_aarch64.h"
#elif defined(__riscv)
#include "machine_riscv64.h"
#endif
