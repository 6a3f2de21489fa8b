// The system calls that the relocation engine has moved out of their place.
#pragma once

#include "isa/elf.h"

namespace rewritelab::rewriters {

// For each, the address after the copy and the address after the original.
std::vector<std::pair<uint64_t, uint64_t>> moved_sites(const isa::Elf& moved);

// Where its runtime's calls through pointers return to, as a signal handler of the program's does.
std::vector<uint64_t> returns_into_runtime(const isa::Elf& moved);

}  // namespace rewritelab::rewriters
