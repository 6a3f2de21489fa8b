#include "rewriters/call_policy/references.h"

#include <algorithm>

#include "rewriters/analysis/relocations.h"

namespace rewritelab::rewriters {
namespace {

class DynamicSymbols {
 public:
  explicit DynamicSymbols(const isa::Elf& elf) {
    const uint64_t table = elf.dynamic_value(DT_SYMTAB).value_or(0);
    const uint64_t names = elf.dynamic_value(DT_STRTAB).value_or(0);
    if (table == 0 || names == 0) return;
    table_ = elf.bytes_at(table);
    names_ = elf.bytes_at(names);
    // Linkers put the names after the symbols, which tells their number where no section does.
    uint64_t size = names > table ? names - table : 0;
    for (const isa::Section& section : elf.sections()) {
      if (section.header.sh_type == SHT_DYNSYM) size = section.header.sh_size;
    }
    count_ = std::min<uint64_t>(size, table_.size()) / sizeof(Elf64_Sym);
  }

  size_t count() const { return count_; }
  Elf64_Sym operator[](size_t number) const {
    const bool exists = number < table_.size() / sizeof(Elf64_Sym);
    return exists ? load<Elf64_Sym>(&table_[number * sizeof(Elf64_Sym)]) : Elf64_Sym{};
  }
  std::string_view name(const Elf64_Sym& symbol) const {
    const ByteView rest = names_.subspan(std::min<size_t>(symbol.st_name, names_.size()));
    const std::string_view text(reinterpret_cast<const char*>(rest.data()), rest.size());
    return text.substr(0, text.find('\0'));
  }

 private:
  ByteView table_, names_;
  size_t count_ = 0;
};

// Those in which a word that equals a function's address is no pointer to it.
std::vector<Range> loaders_tables(const isa::Elf& elf) {
  std::vector<Range> tables;
  for (const auto& [name, header] : elf.sections()) {
    if (header.sh_type == SHT_DYNSYM || header.sh_type == SHT_RELA) {
      tables.push_back({header.sh_addr, header.sh_addr + header.sh_size});
    }
  }
  return tables;
}

// A fixed-address file needs no relocations. Its unwind records name their personality routine in
// four bytes, at any alignment.
void scan_words(const Listing& listing, References& references) {
  const std::vector<Range> skipped = loaders_tables(listing.elf);
  const auto note = [&](uint64_t at, uint64_t word) {
    if (!listing.is_executable(word) || references.slots.contains(at)) return;
    if (std::ranges::any_of(skipped, [&](const Range& range) { return range.holds(at); })) return;
    references.in_data.push_back({word});
  };
  for (const Elf64_Phdr& segment : listing.elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    const uint64_t begin = align_up(segment.p_vaddr, 8);
    const ByteView bytes = listing.elf.bytes_at(begin);
    for (size_t at = 0; at + 8 <= bytes.size(); at += 8)
      note(begin + at, load<uint64_t>(&bytes[at]));
  }
  for (const isa::Section& section : listing.elf.sections()) {
    const ByteView bytes = section.name == ".eh_frame" ? listing.elf.contents(section) : ByteView{};
    for (size_t at = 0; at + 4 <= bytes.size(); ++at) {
      note(section.header.sh_addr + at, load<uint32_t>(&bytes[at]));
    }
  }
}

}  // namespace

References::References(const Listing& listing) {
  const auto& types = listing.architecture.relocations;
  const DynamicSymbols symbols(listing.elf);
  for (const Elf64_Rela& relocation : read_relocations(listing.elf)) {
    const uint32_t type = ELF64_R_TYPE(relocation.r_info);
    Referent referent{.is_resolver = type == types.irelative,
                      .only_called = type == types.jump_slot};
    if (type == types.relative || type == types.irelative) {
      referent.address = relocation.r_addend;
    } else if (const Elf64_Sym symbol = symbols[ELF64_R_SYM(relocation.r_info)];
               ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) {
      referent.address = symbol.st_value + relocation.r_addend;
    } else {
      referent.name = symbols.name(symbol);
    }
    const bool is_slot = referent.only_called || listing.is_linkage(relocation.r_offset);
    if (is_slot) slots[relocation.r_offset] = referent;
    // The loader runs every resolver, whether or not its result is used.
    if (!is_slot || referent.is_resolver) in_data.push_back(referent);
  }
  if (!listing.elf.position_independent()) scan_words(listing, *this);

  for (size_t number = 1; number < symbols.count(); ++number) {
    const Elf64_Sym symbol = symbols[number];
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ||
        type == STT_TLS || !listing.is_executable(symbol.st_value)) {
      continue;
    }
    exports.push_back({symbols.name(symbol), symbol.st_value, type == STT_GNU_IFUNC});
  }
}

}  // namespace rewritelab::rewriters
