// An ELF file as execve sees it. Only its headers are read, and only what Linux checks is checked.
#pragma once

#include <elf.h>

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

class Image {
 public:
  // Throws Errno or Unrunnable.
  Image(Kernel& kernel, FilePointer file);

  // Empty for a static program.
  std::string interpreter() const;
  bool wants_executable_stack() const;
  // A position-independent image goes to `base`, or with the other mappings if that is 0.
  void map(AddressSpace& memory, uint64_t base);

  // These hold once it is mapped.
  uint64_t bias() const { return bias_; }
  uint64_t entry() const { return bias_ + header_.e_entry; }
  uint64_t end() const { return bias_ + end_; }
  uint64_t headers_address() const;
  uint64_t header_count() const { return segments_.size(); }

 private:
  void map_segment(AddressSpace& memory, const Elf64_Phdr& segment, const Region& model) const;

  Kernel& kernel_;
  FilePointer file_;
  std::shared_ptr<Contents> contents_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  uint64_t start_ = ~uint64_t{0};
  uint64_t end_ = 0;
  uint64_t alignment_ = kPageSize;
  uint64_t bias_ = 0;
};

// The lowest address that a guest may map.
constexpr uint64_t kLowestAddress = 0x10000;

std::shared_ptr<const RegionName> name_of(const OpenFile& file);

}  // namespace rewritelab::emu
