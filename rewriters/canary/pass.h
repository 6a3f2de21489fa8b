// The `canary` defense.
#pragma once

#include "rewriters/pass.h"

namespace rewritelab::rewriters {

// Puts its passes around the others, which so find the stack as it was at each entry and exit.
void add_canary(const PassContext& context, Passes& passes);

}  // namespace rewritelab::rewriters
