// The relocations that are applied to a file when it is loaded.
#pragma once

#include "isa/elf.h"

namespace rewritelab::rewriters {

// Packed ones come as ordinary relative ones. A static program's own, for IFUNCs, are among them.
std::vector<Elf64_Rela> read_relocations(const isa::Elf& elf);

}  // namespace rewritelab::rewriters
