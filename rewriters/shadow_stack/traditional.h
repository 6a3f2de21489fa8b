// The traditional shadow stack, in all of its forms.
#pragma once

#include "rewriters/pass.h"

namespace rewritelab::rewriters {

std::unique_ptr<Pass> make_traditional_stack(const PassContext& context);

}  // namespace rewritelab::rewriters
