// Finds functions that nothing calls and nothing describes: dead ones, and targets of tail calls.
//
// Left unfound, such a function counts as more of its neighbor, and their frames contradict.
#pragma once

#include "rewriters/analysis/regions.h"

namespace rewritelab::rewriters {

// Sets kCalled. The regions must be cut again afterward.
void mark_uncalled_functions(Listing& listing, const std::vector<Region>& regions);

}  // namespace rewritelab::rewriters
