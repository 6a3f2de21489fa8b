// Hides from signal handlers that the code has moved. Every rewrite includes this pass.
#pragma once

#include "rewriters/pass.h"

namespace rewritelab::rewriters {

std::unique_ptr<Pass> make_signal_pass(const PassContext& context);

}  // namespace rewritelab::rewriters
