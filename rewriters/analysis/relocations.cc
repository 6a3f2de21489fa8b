#include "rewriters/analysis/relocations.h"

#include <algorithm>

#include "isa/architecture.h"

namespace rewritelab::rewriters {
namespace {

constexpr int64_t kPackedRelocations = 36, kPackedRelocationsSize = 35;  // DT_RELR, DT_RELRSZ

ByteView dynamic_table(const isa::Elf& elf, int64_t address_tag, int64_t size_tag) {
  const auto address = elf.dynamic_value(address_tag);
  const ByteView bytes = address ? elf.bytes_at(*address) : ByteView{};
  return bytes.first(std::min<uint64_t>(bytes.size(), elf.dynamic_value(size_tag).value_or(0)));
}

void add_plain(ByteView table, std::vector<Elf64_Rela>& all) {
  for (; table.size() >= sizeof(Elf64_Rela); table = table.subspan(sizeof(Elf64_Rela))) {
    const auto relocation = load<Elf64_Rela>(table.data());
    if (ELF64_R_TYPE(relocation.r_info) != 0) all.push_back(relocation);
  }
}

// An even word is an address; an odd one is a bitmap of the 63 words that follow.
void add_packed(const isa::Elf& elf, ByteView table, std::vector<Elf64_Rela>& all) {
  const uint32_t relative = isa::architecture_of(elf.header().e_machine).relocations.relative;
  uint64_t address = 0;
  for (; table.size() >= 8; table = table.subspan(8)) {
    const auto word = load<uint64_t>(table.data());
    const bool is_bitmap = word % 2 == 1;
    if (!is_bitmap) address = word;
    for (uint64_t rest = is_bitmap ? word >> 1 : 1, at = address; rest != 0; rest >>= 1, at += 8) {
      if (rest % 2 == 0) continue;
      const ByteView addend = elf.bytes_at(at);
      all.push_back({at, relative, addend.size() >= 8 ? load<int64_t>(addend.data()) : 0});
    }
    address += is_bitmap ? 63 * 8 : 8;
  }
}

}  // namespace

std::vector<Elf64_Rela> read_relocations(const isa::Elf& elf) {
  std::vector<Elf64_Rela> all;
  add_plain(dynamic_table(elf, DT_RELA, DT_RELASZ), all);
  add_plain(dynamic_table(elf, DT_JMPREL, DT_PLTRELSZ), all);
  add_packed(elf, dynamic_table(elf, kPackedRelocations, kPackedRelocationsSize), all);
  if (elf.find_segment(PT_DYNAMIC) != nullptr) return all;
  for (const isa::Section& section : elf.sections()) {
    if (section.header.sh_type == SHT_RELA && (section.header.sh_flags & SHF_ALLOC) != 0) {
      add_plain(elf.contents(section), all);
    }
  }
  return all;
}

}  // namespace rewritelab::rewriters
