// Finds the addresses of code that a file holds, in its data and in its instructions.
//
// Nothing found here is ever changed, so a number that only looks like a pointer costs no more than
// a jump left at that address.
#pragma once

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// Sets kAddressTaken and kCalled.
void mark_pointers_in_data(Listing& listing);

// Sets kAddressTaken and kData. Returns the code addresses to which some instruction adds a
// register.
std::vector<Index> mark_pointers_in_code(Listing& listing);

}  // namespace rewritelab::rewriters
