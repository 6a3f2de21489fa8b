#include "rewriters/linkage.h"

#include <algorithm>

#include "isa/errors.h"
#include "rewriters/analysis/relocations.h"
#include "rewriters/runtime/module.h"

namespace rewritelab::rewriters {
namespace {

// The loader's tables cannot grow in place, so longer copies go into a new segment.
class Linker {
 public:
  Linker(const isa::Elf& elf, isa::ElfWriter& file)
      : elf_(elf), file_(file), dynamic_(elf.dynamic()), base_(file.free_address()) {
    const std::vector<isa::Section> sections = elf.sections();
    const auto symbols = std::ranges::find_if(sections, [&](const isa::Section& section) {
      return section.header.sh_type == SHT_DYNSYM && section.header.sh_addr == value(DT_SYMTAB);
    });
    if (symbols == sections.end()) {
      throw Refusal("it has no section headers, so its dynamic symbols cannot be counted");
    }
    const uint64_t count = symbols->header.sh_size / sizeof(Elf64_Sym);
    symbols_ = copy_of(DT_SYMTAB, count * sizeof(Elf64_Sym));
    strings_ = copy_of(DT_STRTAB, value(DT_STRSZ));
    versions_ = copy_of(DT_VERSYM, value(DT_VERSYM) == 0 ? 0 : count * sizeof(Elf64_Half));
    // Some linkers count the PLT's relocations in with the others.
    uint64_t size = value(DT_RELASZ);
    if (size != 0 && value(DT_RELA) + size == value(DT_JMPREL) + value(DT_PLTRELSZ)) {
      size -= std::min(size, value(DT_PLTRELSZ));
    }
    relocations_ = copy_of(DT_RELA, size);
  }

  // No hash table leads to a new symbol, so other modules never see it.
  uint64_t add_symbol(std::string_view name, Elf64_Sym symbol) {
    symbol.st_name = add_string(name);
    append(symbols_, symbol);
    if (!versions_.empty()) append<Elf64_Half>(versions_, VER_NDX_GLOBAL);
    return symbols_.size() / sizeof symbol - 1;
  }

  // The loader takes the relative ones as one block, which must stay first.
  void add_first(const std::vector<Elf64_Rela>& relocations) {
    Bytes bytes;
    for (const Elf64_Rela& relocation : relocations) append(bytes, relocation);
    const uint64_t block = std::min(value(DT_RELACOUNT), relocations_.size() / sizeof(Elf64_Rela));
    relocations_.insert(relocations_.begin() + block * sizeof(Elf64_Rela), bytes.begin(),
                        bytes.end());
  }

  // A RUNPATH makes the loader ignore RPATH.
  void search_first(std::string path) {
    const int64_t tag = elf_.dynamic_value(DT_RUNPATH) ? DT_RUNPATH : DT_RPATH;
    for (const std::string_view rest : elf_.dynamic_strings(tag)) {
      if (!rest.empty()) (path += ':') += rest;
    }
    set(tag, add_string(path));
  }

  // After text relocations the loader gives every read-only segment its flags anew, which is after
  // our start. Some linkers ask for that though the relocations were dropped.
  void forbid_text_relocations() {
    if (!elf_.dynamic_value(DT_TEXTREL) && (value(DT_FLAGS) & DF_TEXTREL) == 0) return;
    for (const Elf64_Rela& relocation : read_relocations(elf_)) {
      const Elf64_Phdr* segment = elf_.segment_at(relocation.r_offset);
      if (segment == nullptr || (segment->p_flags & PF_W) == 0) {
        throw Refusal(relocation.r_offset,
                      "a text relocation, after which the loader would undo the protection of "
                      "pages; compile with -fPIC, or link it static");
      }
    }
    std::erase_if(dynamic_, [](const Elf64_Dyn& entry) { return entry.d_tag == DT_TEXTREL; });
    set(DT_FLAGS, value(DT_FLAGS) & ~uint64_t{DF_TEXTREL});
  }

  void set(int64_t tag, uint64_t number) {
    const auto entry = std::ranges::find(dynamic_, tag, &Elf64_Dyn::d_tag);
    (entry == dynamic_.end() ? dynamic_.emplace_back() : *entry) = {tag, {number}};
  }

  void finish() {
    struct Moved {
      uint64_t from, to, size;
    };
    Bytes tables;
    std::vector<Moved> moves;
    const auto place = [&](int64_t tag, const Bytes& table) {
      if (table.empty()) return;
      moves.push_back({value(tag), base_ + tables.size(), table.size()});
      set(tag, moves.back().to);
      tables.insert(tables.end(), table.begin(), table.end());
      tables.resize(align_up(tables.size(), 8));
    };
    place(DT_SYMTAB, symbols_);
    place(DT_STRTAB, strings_);
    place(DT_VERSYM, versions_);
    place(DT_RELA, relocations_);
    set(DT_STRSZ, strings_.size());
    set(DT_RELASZ, relocations_.size());
    set(DT_RELAENT, sizeof(Elf64_Rela));
    file_.add_segment(".rewritelab.linkage", base_, PF_R, std::move(tables));
    for (const auto& [from, to, size] : moves) file_.move_section(from, to, size);
    write_dynamic_section();
  }

 private:
  uint64_t value(int64_t tag) const { return elf_.dynamic_value(tag).value_or(0); }

  Bytes copy_of(int64_t tag, uint64_t size) const {
    const ByteView bytes = elf_.bytes_at(value(tag));
    if (bytes.size() < size) throw BadInput("inconsistent ELF file: a dynamic table is cut short");
    return {bytes.begin(), bytes.begin() + size};
  }

  uint32_t add_string(std::string_view text) {
    const size_t offset = strings_.size();
    strings_.insert(strings_.end(), text.begin(), text.end());
    strings_.push_back(0);
    return offset;
  }

  // In its old place if there is room, since the loader makes that read-only.
  void write_dynamic_section() {
    Bytes bytes;
    for (const Elf64_Dyn& entry : dynamic_) append(bytes, entry);
    append(bytes, Elf64_Dyn{});
    const Elf64_Phdr& old = *elf_.find_segment(PT_DYNAMIC);
    if (bytes.size() <= old.p_filesz) {
      std::ranges::copy(bytes, file_.patch(old.p_vaddr, bytes.size()).begin());
      return;
    }
    const uint64_t address = file_.free_address(), size = bytes.size();
    file_.add_segment(".rewritelab.dynamic", address, PF_R | PF_W, std::move(bytes));
    file_.describe(PT_DYNAMIC, address, size);
    file_.move_section(old.p_vaddr, address, size);
  }

  const isa::Elf& elf_;
  isa::ElfWriter& file_;
  std::vector<Elf64_Dyn> dynamic_;
  uint64_t base_;
  Bytes symbols_, strings_, versions_, relocations_;
};

}  // namespace

void add_linkage(const isa::Elf& elf, const isa::Architecture& architecture, const Linkage& linkage,
                 isa::ElfWriter& file) {
  Linker linker(elf, file);
  if (linkage.protects_pages) linker.forbid_text_relocations();
  const uint64_t loader =
      linker.add_symbol("_r_debug", {.st_info = ELF64_ST_INFO(STB_WEAK, STT_OBJECT)});
  const uint64_t starter =
      linker.add_symbol("rewritelab_start", {.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_GNU_IFUNC),
                                             .st_other = STV_HIDDEN,
                                             .st_shndx = file.section_at(linkage.starter),
                                             .st_value = linkage.starter});
  const uint32_t type = architecture.relocations.absolute;
  linker.add_first(
      {{linkage.record + offsetof(module_record, loader), ELF64_R_INFO(loader, type), 0},
       {linkage.record + offsetof(module_record, started), ELF64_R_INFO(starter, type), 0}});
  linker.set(DYNAMIC_TAG_MODULE, linkage.record);
  linker.search_first(linkage.search_path);
  linker.finish();
}

}  // namespace rewritelab::rewriters
