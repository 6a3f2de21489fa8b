// BASTION's three contexts, for a call that is about to be made.
//
// The checks see the process only through `struct suspect`, so the guest and the monitor share
// them. SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/call_policy/guest/space.h"

// One frame of the walk. `pc` is the address after its call or system call.
struct cursor {
  uintptr_t pc, sp, fp;
  uintptr_t link;  // the link register, in the first frame; 0 in the rest, and where there is none
};

struct suspect {
  const struct policy* policy;
  const struct space* space;
  long number;
  const long* arguments;
  struct cursor start;
  // Copies the process's memory, and stops at the first bad address. Returns the bytes copied.
  size_t (*read)(const struct suspect* suspect, void* to, uintptr_t from, size_t size);
  long process;  // for `read` alone
};

// As in "bastion: control-flow: execve: run_job was not called from there".
enum { VERDICT_SIZE = 256 };
struct verdict {
  char line[VERDICT_SIZE];
  size_t length;
};

// For a call in the policy's `sensitive`. True if it may be made; if not, `verdict` says why.
int check_call(const struct suspect* suspect, struct verdict* verdict);

// ---- For the source path's check, in bindings.c.

// Null if the cursor is at no call of any module. `bias` is that module's.
const struct place* place_at(const struct suspect* suspect, uintptr_t pc, uintptr_t* bias);
// Moves the cursor to the caller's frame. False if there is none, or it cannot be found.
int step_out(const struct suspect* suspect, const struct place* place, struct cursor* cursor);
// Starts the line "bastion: CONTEXT: CALL: ", and returns false.
int accuse(const struct suspect* suspect, struct verdict* verdict, const char* context);
void say(struct verdict* verdict, const char* text);
void say_number(struct verdict* verdict, uint64_t number);

// Called last, and only if the policy has the arguments context and `bindings`.
int check_bindings(const struct suspect* suspect, struct verdict* verdict);
