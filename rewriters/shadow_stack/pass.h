// A parallel shadow stack at a random offset, checked on return.
#pragma once

#include "rewriters/pass.h"

namespace rewritelab::rewriters {

std::unique_ptr<Pass> make_shadow_stack(const PassContext& context);

}  // namespace rewritelab::rewriters
