// The defense aslr: a last step on a program's file, whether or not its code was moved.
//
// It adds the launcher as the entry point. The kernel would start a dynamic loader ahead of that,
// so PT_INTERP is given a type that only the launcher and the lab know.
#pragma once

#include "isa/elf_writer.h"

namespace rewritelab::rewriters {

// With `stacked`, `elf` comes from the relocation engine. Throws BadInput or Refusal.
std::vector<isa::ElfWriter::Piece> add_aslr(const isa::Elf& elf, std::string_view spec,
                                            bool stacked);

}  // namespace rewritelab::rewriters
