// The relocation engine: from a file and a list of defenses to the rewritten file.
#pragma once

#include "isa/elf_writer.h"
#include "rewriters/pass.h"

namespace rewritelab::rewriters {

struct Layer {
  std::string defense;
  Options options;
};

// `spec` is how the manifest names the layers. Throws BadInput or Refusal.
std::vector<isa::ElfWriter::Piece> rewrite(const isa::Elf& elf, const std::vector<Layer>& layers,
                                           std::string_view spec);

}  // namespace rewritelab::rewriters
