// The system calls that the relocation engine has moved out of their place.
#pragma once

#include "isa/elf.h"

namespace rewritelab::rewriters {

// For each, the address after the copy and the address after the original.
std::vector<std::pair<uint64_t, uint64_t>> moved_sites(const isa::Elf& moved);

}  // namespace rewritelab::rewriters
