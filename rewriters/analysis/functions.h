// Cuts regions into functions, the units that move and that the report counts.
#pragma once

#include "rewriters/analysis/module.h"
#include "rewriters/analysis/regions.h"

namespace rewritelab::rewriters {

// Sets kStart. Every slot but padding that nothing reaches ends up in a function.
std::vector<Function> cut_into_functions(Listing& listing, const std::vector<Region>& regions);

}  // namespace rewritelab::rewriters
