// Adds BASTION's monitor to a program's file, whether or not its code was moved.
//
// It changes none of the program's code. It becomes the entry point, and defers PT_INTERP.
#pragma once

#include "isa/elf_writer.h"

namespace rewritelab::rewriters {

// `moved` is null, or what the relocation engine has made of `elf`. `monitor` is the built image.
std::vector<isa::ElfWriter::Piece> add_monitor(const isa::Elf& elf, const isa::Elf* moved,
                                               const isa::Elf& monitor, ByteView policy,
                                               std::string_view spec);

}  // namespace rewritelab::rewriters
