// A static PIE that goes into another program's file, such as a plugin of the hook.
#pragma once

#include "isa/elf_writer.h"

namespace rewritelab::rewriters {

// As two stretches: what is never written, and then what is. Addresses are the image's own.
struct LinkedImage {
  // Throws BadInput if it needs more than relative relocations.
  explicit LinkedImage(const isa::Elf& elf);
  void add_to(isa::ElfWriter& file, uint64_t base, const std::string& name) &&;

  Bytes code, data;
  uint64_t data_address = 0, end = 0;
  uint64_t relocations = 0, relocations_end = 0;

 private:
  void add(const isa::Elf& elf, const Elf64_Phdr& segment);

  uint64_t page_size_ = 0;
};

}  // namespace rewritelab::rewriters
