// Decides which slots are code.
//
// Calling code data is safe: it stays as it is, runs in place and is reported as unprotected.
// Calling data code is not. So control flow from a known function is proof, and a mere pointer
// counts only if what it points to decodes cleanly and behaves like code.
#pragma once

#include "rewriters/analysis/regions.h"

namespace rewritelab::rewriters {

// Sets kReached.
void mark_reached(Listing& listing, const std::vector<Region>& regions,
                  const std::vector<uint64_t>& known_code);

// A retpoline's return site is a loop that only speculation runs.
bool spins_at(const Listing& listing, Index site);

// Sets kDeadEnd, which tells where a function without an unwind record ends.
void mark_dead_ends(Listing& listing);

}  // namespace rewritelab::rewriters
