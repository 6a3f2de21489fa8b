// Follows values along the branches of one routine.
#pragma once

#include <functional>

#include "rewriters/call_policy/routines.h"
#include "rewriters/call_policy/values.h"

namespace rewritelab::rewriters {

struct Step {
  Index index;
  const Instruction& instruction;
  const isa::Movement& movement;
  const Values& before;
  const Values& after;
};

// Visits each instruction once, in order. In a routine that `is_open`, a value can be wrong where
// one case of a switch runs on into the next.
void propagate_values(const Listing& listing, const Routines& routines, const Routine& routine,
                      Choices& choices, const std::function<void(const Step&)>& visit);

}  // namespace rewritelab::rewriters
