// The relocation engine: from a file and a list of defenses to the rewritten file.
#pragma once

#include "isa/elf_writer.h"
#include "rewriters/pass.h"
#include "rewriters/relocation/mover.h"

namespace rewritelab::rewriters {

struct Request {
  std::vector<Layer> layers;
  std::string spec;           // how the manifest names the layers
  std::string search_path;    // for the module's libraries; empty for a static program
  size_t spare_segments = 0;  // program headers that a later step will add
  // If not null, it gets what each part of the new code is for.
  std::vector<Explanation>* explanations = nullptr;

  bool is_dynamic() const { return !search_path.empty(); }
};

// Throws BadInput or Refusal.
std::vector<isa::ElfWriter::Piece> rewrite(const isa::Elf& elf, const Request& request);

}  // namespace rewritelab::rewriters
