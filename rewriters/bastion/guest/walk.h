// A walk up the stack, which tells for each frame how its function was entered.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/bastion/guest/checks.h"

struct walk {
  struct cursor cursor;
  const struct place* place;
  uintptr_t bias;
  // After a step: the function that was left, and for a direct call how its parameters came about.
  const struct function* callee;
  uintptr_t callee_bias;
  const struct value_row* passed;
};

enum entrance {
  DIRECTLY,     // by a call that leads to it; only then can the walk go on
  INDIRECTLY,   // through a pointer, or by the kernel, or from foreign code
  UNTRACEABLY,  // it has no caller, or the caller's frame cannot be found
  WRONGLY,      // its return address follows no call that leads to it
};

enum entrance climb(const struct suspect* suspect, struct walk* walk);

static inline int may_be_pointed_to(const struct suspect* suspect,
                                    const struct function* function) {
  const int is_open = is_widened(suspect->policy, suspect->space, suspect->number);
  return (function->flags & (is_open ? ENTERED_FROM_OUTSIDE : ENTERED_INDIRECTLY)) != 0;
}
