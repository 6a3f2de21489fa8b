// Finds where indirect jumps may lead.
//
// Tables are never changed and need no exact bounds, so this does not match compilers' idioms. It
// reads a table from every address that the jumping function forms, for as long as the entries lead
// to instructions. Arithmetic on code addresses that no table explains is marked kComputed.
#pragma once

#include "rewriters/analysis/pointers.h"
#include "rewriters/analysis/regions.h"

namespace rewritelab::rewriters {

// Fills in `table_targets`, and sets kLabel and kComputed.
void find_jump_tables(Listing& listing, std::vector<Region>& regions, const std::vector<Sum>& sums);

}  // namespace rewritelab::rewriters
