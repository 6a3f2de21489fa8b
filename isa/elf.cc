#include "isa/elf.h"

#include <algorithm>

#include "isa/errors.h"

namespace rewritelab::isa {
namespace {

constexpr uint64_t kPageSize = 4096;
constexpr uint64_t kAddressSpaceEnd = uint64_t{1} << 47;

[[noreturn]] void inconsistent(const std::string& detail) {
  throw BadInput("inconsistent ELF file: " + detail);
}

template <typename T>
std::vector<T> records(ByteView bytes) {
  std::vector<T> result(bytes.size() / sizeof(T));
  if (!result.empty()) std::memcpy(result.data(), bytes.data(), result.size() * sizeof(T));
  return result;
}

std::string_view string_at(ByteView table, uint64_t offset) {
  const std::string_view text(reinterpret_cast<const char*>(table.data()), table.size());
  const size_t end = text.find('\0', offset);
  if (end == std::string_view::npos) inconsistent("a name lies outside its string table");
  return text.substr(offset, end - offset);
}

void check_identity(ByteView bytes) {
  if (bytes.empty()) throw BadInput("the file is empty");
  if (std::memcmp(bytes.data(), ELFMAG, std::min<size_t>(bytes.size(), SELFMAG)) != 0) {
    throw BadInput("not an ELF file");
  }
  if (bytes.size() <= EI_DATA) return;
  if (bytes[EI_CLASS] == ELFCLASS32) throw BadInput("a 32-bit ELF file; only 64-bit ones work");
  if (bytes[EI_DATA] == ELFDATA2MSB) {
    throw BadInput("a big-endian ELF file; only little-endian ones work");
  }
  if (bytes[EI_CLASS] != ELFCLASS64 || bytes[EI_DATA] != ELFDATA2LSB) {
    inconsistent("unknown word size or byte order");
  }
}

}  // namespace

Elf::Elf(ByteView bytes) : bytes_(bytes) {
  check_identity(bytes);
  header_ = load<Elf64_Ehdr>(slice(0, sizeof header_, "the header").data());
  check_header();
  segments_ = records<Elf64_Phdr>(
      slice(header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr), "the program header table"));
  check_segments();
}

void Elf::check_header() const {
  if (header_.e_type == ET_REL) throw BadInput("an object file, not a program; link it first");
  if (header_.e_type == ET_CORE) throw BadInput("a core dump, not a program");
  if (header_.e_type != ET_EXEC && header_.e_type != ET_DYN) inconsistent("unknown file type");
  if (header_.e_phentsize != sizeof(Elf64_Phdr)) inconsistent("wrong program header size");
}

void Elf::check_segments() const {
  bool loads = false;
  uint64_t previous_end = 0;
  for (const Elf64_Phdr& segment : segments_) {
    const bool loaded = segment.p_type == PT_LOAD;
    const bool read = loaded || segment.p_type == PT_INTERP || segment.p_type == PT_DYNAMIC;
    if (read && segment.p_filesz != 0) slice(segment.p_offset, segment.p_filesz, "a segment");
    if (!loaded) continue;
    const std::string name = "the segment at " + hex(segment.p_vaddr);
    if (segment.p_filesz > segment.p_memsz)
      inconsistent(name + " is larger on disk than in memory");
    if (segment.p_vaddr >= kAddressSpaceEnd ||
        segment.p_memsz > kAddressSpaceEnd - segment.p_vaddr) {
      inconsistent(name + " does not fit the address space");
    }
    if (segment.p_filesz != 0 && (segment.p_vaddr - segment.p_offset) % kPageSize != 0) {
      inconsistent(name + " is not aligned with its file offset");
    }
    if (segment.p_vaddr < previous_end) inconsistent(name + " overlaps the one before it");
    previous_end = segment.p_vaddr + segment.p_memsz;
    loads = true;
  }
  if (!loads) inconsistent("no segment to load");
  // Libraries have no entry point.
  if (header_.e_entry != 0 || header_.e_type == ET_EXEC) {
    const Elf64_Phdr* code = segment_at(header_.e_entry);
    if (code == nullptr || (code->p_flags & PF_X) == 0) {
      inconsistent("the entry point " + hex(header_.e_entry) + " is not in executable code");
    }
  }
}

ByteView Elf::slice(uint64_t offset, uint64_t size, std::string_view what) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    throw BadInput("truncated ELF file: " + std::string(what) + " reaches past its " +
                   std::to_string(bytes_.size()) + " bytes");
  }
  return bytes_.subspan(offset, size);
}

const Elf64_Phdr* Elf::find_segment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

std::string_view Elf::interpreter() const {
  const Elf64_Phdr* segment = find_segment(PT_INTERP);
  if (segment == nullptr) segment = find_segment(kDeferredInterpreter);
  if (segment == nullptr) return {};
  return string_at(slice(segment->p_offset, segment->p_filesz, "the loader's path"), 0);
}

const Elf64_Phdr* Elf::segment_at(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

ByteView Elf::bytes_at(uint64_t address) const {
  const Elf64_Phdr* segment = segment_at(address);
  if (segment == nullptr || address - segment->p_vaddr >= segment->p_filesz) return {};
  return bytes_.subspan(segment->p_offset, segment->p_filesz).subspan(address - segment->p_vaddr);
}

std::vector<Section> Elf::sections() const {
  if (header_.e_shoff == 0 || header_.e_shnum == 0) return {};
  if (header_.e_shentsize != sizeof(Elf64_Shdr)) inconsistent("wrong section header size");
  const auto headers = records<Elf64_Shdr>(
      slice(header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr), "the section header table"));
  if (header_.e_shstrndx >= headers.size()) inconsistent("the section names are missing");
  const ByteView names = contents({"", headers[header_.e_shstrndx]});

  std::vector<Section> result;
  result.reserve(headers.size());
  for (const Elf64_Shdr& header : headers) {
    result.push_back({names.empty() ? "" : string_at(names, header.sh_name), header});
    contents(result.back());
  }
  return result;
}

ByteView Elf::contents(const Section& section) const {
  if (section.header.sh_type == SHT_NOBITS || section.header.sh_type == SHT_NULL) return {};
  return slice(section.header.sh_offset, section.header.sh_size, "a section");
}

std::vector<Symbol> Elf::symbols() const {
  const std::vector<Section> all = sections();
  std::vector<Symbol> result;
  for (const uint32_t type : {SHT_SYMTAB, SHT_DYNSYM}) {
    const auto table = std::ranges::find_if(
        all, [type](const Section& section) { return section.header.sh_type == type; });
    if (table == all.end()) continue;
    if (table->header.sh_link >= all.size()) inconsistent("the symbol names are missing");
    const ByteView names = contents(all[table->header.sh_link]);
    for (const Elf64_Sym& symbol : records<Elf64_Sym>(contents(*table))) {
      if (symbol.st_shndx < all.size() && all[symbol.st_shndx].name == ".rewritelab.text") continue;
      result.push_back({.name = symbol.st_name == 0 ? "" : string_at(names, symbol.st_name),
                        .address = symbol.st_value,
                        .size = symbol.st_size,
                        .type = static_cast<uint8_t>(ELF64_ST_TYPE(symbol.st_info)),
                        .binding = static_cast<uint8_t>(ELF64_ST_BIND(symbol.st_info)),
                        .defined = symbol.st_shndx != SHN_UNDEF});
    }
  }
  return result;
}

std::vector<Elf64_Dyn> Elf::dynamic() const {
  const Elf64_Phdr* segment = find_segment(PT_DYNAMIC);
  if (segment == nullptr || segment->p_filesz == 0) return {};
  auto entries = records<Elf64_Dyn>(bytes_.subspan(segment->p_offset, segment->p_filesz));
  entries.erase(std::ranges::find(entries, DT_NULL, &Elf64_Dyn::d_tag), entries.end());
  return entries;
}

std::optional<uint64_t> Elf::dynamic_value(int64_t tag) const {
  for (const Elf64_Dyn& entry : dynamic()) {
    if (entry.d_tag == tag) return entry.d_un.d_val;
  }
  return std::nullopt;
}

std::vector<std::string_view> Elf::dynamic_strings(int64_t tag) const {
  const std::optional<uint64_t> table = dynamic_value(DT_STRTAB);
  const ByteView strings = table ? bytes_at(*table) : ByteView{};
  std::vector<std::string_view> result;
  for (const Elf64_Dyn& entry : dynamic()) {
    if (entry.d_tag == tag) result.push_back(string_at(strings, entry.d_un.d_val));
  }
  return result;
}

}  // namespace rewritelab::isa
