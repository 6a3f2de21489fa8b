// Lists the sites of a file for the hook's runtime, which cannot afford the whole analysis.
#pragma once

#include "isa/elf.h"
#include "rewriters/manifest.h"
#include "rewriters/syscall_hook/record.h"

namespace rewritelab::rewriters {

struct Sites {
  std::vector<listed_site> listed;
  std::vector<ManifestEntry> manifest;  // the system calls, with those that are left as data

  Bytes table() const;
};

Sites find_sites(const isa::Elf& elf);
// For `moved`, which the relocation engine has made from `original`.
Sites find_moved_sites(const isa::Elf& original, const isa::Elf& moved);

}  // namespace rewritelab::rewriters
