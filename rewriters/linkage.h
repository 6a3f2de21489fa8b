// Ties a dynamically linked module into the rewritten process, through glibc's loader.
//
// Two new relocations come before all that can run code. The first hands the runtime the loader's
// list of modules. The second names an IFUNC of ours, so the loader starts the runtime ahead of the
// module's own resolvers and constructors.
#pragma once

#include "isa/architecture.h"
#include "isa/elf_writer.h"

namespace rewritelab::rewriters {

struct Linkage {
  std::string search_path;  // where the loader is to look first for the module's libraries
  uint64_t record;          // the runtime's module_record
  uint64_t starter;         // the IFUNC's resolver
  bool protects_pages;      // the starter changes the protection of the module's pages
};

constexpr size_t kLinkageSegments = 2;

// Throws Refusal if the dynamic symbols cannot be extended, or the loader would undo the start.
void add_linkage(const isa::Elf& elf, const isa::Architecture& architecture, const Linkage& linkage,
                 isa::ElfWriter& file);

}  // namespace rewritelab::rewriters
