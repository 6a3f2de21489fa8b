// What a guest that patches its own code may know about an ISA. Each ISA's folder defines these in
// guest_decoder.cc and detour.c.
//
// A detour takes a window of whole instructions out of the code, and runs them in a trampoline.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)
#ifdef __cplusplus
extern "C" {
#endif

// As isa::Flow has them.
enum {
  FLOW_NEXT,
  FLOW_BRANCH,
  FLOW_JUMP,
  FLOW_CALL,
  FLOW_INDIRECT_JUMP,
  FLOW_INDIRECT_CALL,
  FLOW_RETURN,
  FLOW_SYSCALL,
  FLOW_TRAP,
  FLOW_INVALID,
};
enum { NO_REGISTER = 0xff, LONGEST_INSTRUCTION = 15 };

struct decoded {
  uintptr_t target;  // of a direct transfer, or the address that it forms or reaches from its own
  uint8_t size, flow;
  uint8_t field_offset;  // where its PC-relative field starts, if that is whole bytes
  uint8_t pc_relative, padding, marker, prefix, unusual;
  uint8_t sets_number;  // of a system call
  uint8_t is_constant;  // what it sets
  uint8_t kills;        // a register that it writes and does not read, on an ISA that needs to know
};
static inline int has_target(const struct decoded* instruction) {
  return instruction->flow >= FLOW_BRANCH && instruction->flow <= FLOW_CALL;
}
static inline int ends_run(const struct decoded* instruction) {
  const int flow = instruction->flow;
  return flow == FLOW_JUMP || flow == FLOW_INDIRECT_JUMP || flow == FLOW_RETURN ||
         flow >= FLOW_TRAP;
}

// Reads nothing from `limit` on.
void decode_at(uintptr_t address, uintptr_t limit, struct decoded* out);

// The same, but only for `size`, `flow`, `pc_relative`, `target` and `prefix`.
void decode_flow_at(uintptr_t address, uintptr_t limit, struct decoded* out);

// The first place in the range whose bytes are those of a system call, or of a read of the counter
// if `counters`; else `end`. It reads nothing from `limit` on.
uintptr_t find_site_bytes(uintptr_t begin, uintptr_t end, uintptr_t limit, int counters);

enum { MOST_IN_WINDOW = 4, LONGEST_PATCH = 8 };
struct window {
  uintptr_t begin, end;
  uintptr_t limit;  // the code after it stays as it is up to here
  unsigned count;
  struct decoded instructions[MOST_IN_WINDOW];
  int is_closed;  // its function has been explored, and has no indirect jump
  int is_prologue;
};

// Whether a jump could replace the window's start, given a trampoline in the right place.
int has_room(const struct window* window);
// Each writes to `code`, and returns the size; or 0 if it cannot be done for these addresses.
size_t write_entry(const struct window* window, uintptr_t trampoline, uint8_t* code);
// From `code` to the end of the window.
size_t write_exit(const struct window* window, uint8_t* code);
// Code with the effect that an instruction has at `address`, in at most 12 bytes more.
size_t write_moved(uintptr_t address, const struct decoded* instruction, uint8_t* code);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
