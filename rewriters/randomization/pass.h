// Starts the runtime that hides and moves code, and shows it each system call if the layout can
// change.
#pragma once

#include "rewriters/pass.h"

namespace rewritelab::rewriters {

std::unique_ptr<Pass> make_layout_pass(const PassContext& context);

}  // namespace rewritelab::rewriters
