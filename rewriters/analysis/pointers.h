// Finds the addresses of code that a file holds, in its data and in its instructions.
//
// Nothing found here is ever changed, so a number that only looks like a pointer costs no more than
// a jump left at that address.
#pragma once

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// Sets kAddressTaken and kCalled.
void mark_pointers_in_data(Listing& listing);

// An instruction that adds a register to an address in the code.
struct Sum {
  Index instruction, base;
  bool certain;  // the address came from the program counter, so it is not just a number
};

// Sets kAddressTaken and kData.
std::vector<Sum> mark_pointers_in_code(Listing& listing);

}  // namespace rewritelab::rewriters
