// Finds a register that a far jump may use.
#pragma once

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// A scratch register that every path from this slot writes before it reads it, or kNoRegister.
// It assumes nothing about calling conventions.
Register dead_register(const Listing& listing, Index index);

}  // namespace rewritelab::rewriters
