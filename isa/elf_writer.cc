// The program header table must grow, so it moves. Older kernels, qemu-user and C libraries work
// out its address from its offset as if it lay in the first segment, so its new place must have
// that segment's distance between address and offset.
#include "isa/elf_writer.h"

#include <algorithm>

#include "isa/errors.h"

namespace rewritelab::isa {
namespace {

constexpr uint64_t kSmallestPage = 4096;
constexpr uint64_t kLargestSpan = uint64_t{1} << 31;

bool overlap(uint64_t first, uint64_t first_size, uint64_t second, uint64_t second_size) {
  return first < second + second_size && second < first + first_size;
}

template <typename T>
Bytes bytes_of(const std::vector<T>& records) {
  const auto* data = reinterpret_cast<const uint8_t*>(records.data());
  return {data, data + records.size() * sizeof(T)};
}

}  // namespace

ElfWriter::ElfWriter(const Elf& elf, uint64_t page_size, size_t new_segments)
    : elf_(elf), page_size_(page_size), header_(elf.header()), segments_(elf.segments()) {
  add_piece(0, {elf.bytes().begin(), elf.bytes().end()});
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD) top_ = std::max(top_, segment.p_vaddr + segment.p_memsz);
  }
  if (top_ - elf.find_segment(PT_LOAD)->p_vaddr >= kLargestSpan) {
    throw Refusal(top_, "the program spans more than 2 GiB of memory");
  }

  const std::vector<Section> sections = elf.sections();
  for (const Section& section : sections) sections_.push_back(section.header);
  if (header_.e_shstrndx != SHN_UNDEF && !sections.empty()) {
    const ByteView names = elf.contents(sections[header_.e_shstrndx]);
    names_.assign(names.begin(), names.end());
  } else {
    names_ = {0};
    sections_.assign(1, {});
    header_.e_shstrndx = 1;
    name_section(".shstrtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1});
  }

  if (new_segments == kHeadersHaveRoom) {
    const Elf64_Phdr& first = *elf.find_segment(PT_LOAD);
    headers_address_ = header_.e_phoff + first.p_vaddr - first.p_offset;
    return;
  }
  const size_t size = (segments_.size() + new_segments + 1) * sizeof(Elf64_Phdr);
  if (!place_headers_in_gap(size)) place_headers_at_top(size);
}

// Linkers leave gaps to align segments. One that is free both on disk and in memory will do.
bool ElfWriter::place_headers_in_gap(size_t size) {
  const Elf64_Phdr first = *elf_.find_segment(PT_LOAD);
  for (Elf64_Phdr& host : segments_) {
    if (host.p_type != PT_LOAD || host.p_filesz != host.p_memsz || (host.p_flags & PF_R) == 0 ||
        host.p_vaddr - host.p_offset != first.p_vaddr - first.p_offset) {
      continue;
    }
    const uint64_t offset = host.p_offset + host.p_filesz, address = host.p_vaddr + host.p_filesz;
    const uint64_t growth = align_up(offset, 8) - offset + size;
    const auto collides = [&](const Elf64_Phdr& other) {
      const uint64_t page = align_down(other.p_vaddr, std::max(kSmallestPage, page_size_));
      return other.p_type == PT_LOAD && &other != &host &&
             (overlap(offset, growth, other.p_offset, other.p_filesz) ||
              overlap(address, growth, page, other.p_vaddr + other.p_memsz - page));
    };
    const auto in_use = [&](const Elf64_Shdr& section) {
      return section.sh_type != SHT_NOBITS &&
             overlap(offset, growth, section.sh_offset, section.sh_size);
    };
    if (offset + growth > elf_.bytes().size() || address + growth > top_ ||
        std::ranges::any_of(segments_, collides) || std::ranges::any_of(sections_, in_use)) {
      continue;
    }
    host.p_filesz = host.p_memsz += growth;
    header_.e_phoff = align_up(offset, 8);
    headers_address_ = align_up(address, 8);
    return true;
  }
  return false;
}

void ElfWriter::place_headers_at_top(size_t size) {
  const Elf64_Phdr first = *elf_.find_segment(PT_LOAD);
  const uint64_t distance = first.p_vaddr - first.p_offset;
  headers_address_ = std::max(free_address(), align_up(file_size_ + distance, page_size_));
  header_.e_phoff = headers_address_ - distance;
  file_size_ = header_.e_phoff + size;
  insert_load(
      {PT_LOAD, PF_R, header_.e_phoff, headers_address_, headers_address_, size, size, page_size_});
}

void ElfWriter::insert_load(const Elf64_Phdr& segment) {
  const auto last = std::find_if(segments_.rbegin(), segments_.rend(),
                                 [](const Elf64_Phdr& other) { return other.p_type == PT_LOAD; });
  segments_.insert(last.base(), segment);
  top_ = segment.p_vaddr + segment.p_memsz;
}

uint64_t ElfWriter::add_piece(uint64_t offset, Bytes bytes) {
  file_size_ = std::max(file_size_, offset + bytes.size());
  pieces_.push_back({offset, std::move(bytes)});
  return offset;
}

void ElfWriter::name_section(const std::string& name, Elf64_Shdr header) {
  header.sh_name = names_.size();
  names_.insert(names_.end(), name.c_str(), name.c_str() + name.size() + 1);
  sections_.push_back(header);
}

std::span<uint8_t> ElfWriter::patch(uint64_t address, size_t size) {
  const ByteView original = elf_.bytes_at(address);
  if (original.size() < size) throw Refusal(address, "lies outside the file");
  return std::span(pieces_[0].bytes).subspan(original.data() - elf_.bytes().data(), size);
}

void ElfWriter::add_segment(const std::string& name, uint64_t address, uint32_t flags,
                            Bytes contents, uint64_t zeros) {
  const uint64_t size = contents.size();
  const uint64_t offset =
      add_piece(align_up(file_size_, page_size_) + address % page_size_, std::move(contents));
  insert_load({PT_LOAD, flags, offset, address, address, size, size + zeros, page_size_});
  uint64_t section_flags = SHF_ALLOC;
  if ((flags & PF_W) != 0) section_flags |= SHF_WRITE;
  if ((flags & PF_X) != 0) section_flags |= SHF_EXECINSTR;
  name_section(name, {0, SHT_PROGBITS, section_flags, address, offset, size, 0, 0, 16, 0});
}

void ElfWriter::reserve(uint64_t address, uint64_t size, uint32_t flags) {
  insert_load({PT_LOAD, flags, 0, address, address, 0, size, page_size_});
}

void ElfWriter::describe(uint32_t type, uint64_t address, uint64_t size) {
  const Elf64_Shdr& host = sections_.back();
  const uint32_t flags = (host.sh_flags & SHF_WRITE) != 0 ? PF_R | PF_W : PF_R;
  const Elf64_Phdr segment{
      type, flags, host.sh_offset + (address - host.sh_addr), address, address, size, size, 4};
  const auto present = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  if (present == segments_.end()) {
    segments_.push_back(segment);
  } else {
    *present = segment;
  }
}

void ElfWriter::change_type(uint32_t old_type, uint32_t type) {
  const auto found = std::ranges::find(segments_, old_type, &Elf64_Phdr::p_type);
  if (found != segments_.end()) found->p_type = type;
}

void ElfWriter::move_section(uint64_t old_address, uint64_t address, uint64_t size) {
  const uint16_t number = section_at(old_address);
  if (number == SHN_UNDEF || sections_[number].sh_addr != old_address) return;
  sections_[number].sh_offset = sections_.back().sh_offset + (address - sections_.back().sh_addr);
  sections_[number].sh_addr = address;
  sections_[number].sh_size = size;
}

uint16_t ElfWriter::section_at(uint64_t address) const {
  const auto found = std::ranges::find_if(sections_, [&](const Elf64_Shdr& section) {
    return (section.sh_flags & SHF_ALLOC) != 0 && section.sh_type != SHT_NOBITS &&
           address - section.sh_addr < section.sh_size;
  });
  return found == sections_.end() ? SHN_UNDEF : found - sections_.begin();
}

void ElfWriter::add_section(const std::string& name, Bytes contents) {
  set_section(name, {.sh_type = SHT_PROGBITS, .sh_addralign = 8}, std::move(contents));
}

uint16_t ElfWriter::set_section(const std::string& name, Elf64_Shdr header, Bytes contents) {
  header.sh_size = contents.size();
  header.sh_offset = add_piece(align_up(file_size_, 8), std::move(contents));
  const std::vector<Section> old = elf_.sections();
  const size_t number = std::ranges::find(old, name, &Section::name) - old.begin();
  if (number == old.size()) {
    name_section(name, header);
    return sections_.size() - 1;
  }
  header.sh_name = sections_[number].sh_name;
  sections_[number] = header;
  return number;
}

std::vector<ElfWriter::Piece> ElfWriter::finish() {
  if (sections_.size() >= SHN_LORESERVE || segments_.size() >= PN_XNUM) {
    throw Refusal("the file has too many sections or segments");
  }
  Elf64_Shdr& names = sections_[header_.e_shstrndx];
  names.sh_size = names_.size();
  names.sh_offset = add_piece(file_size_, std::move(names_));
  header_.e_shentsize = sizeof(Elf64_Shdr);
  header_.e_shnum = sections_.size();
  header_.e_shoff = add_piece(align_up(file_size_, 8), bytes_of(sections_));

  const uint64_t size = segments_.size() * sizeof(Elf64_Phdr);
  for (Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_PHDR) continue;
    segment = {PT_PHDR, PF_R, header_.e_phoff, headers_address_, headers_address_, size, size, 8};
  }
  header_.e_phnum = segments_.size();
  add_piece(header_.e_phoff, bytes_of(segments_));
  store(pieces_[0].bytes.data(), header_);
  return std::move(pieces_);
}

}  // namespace rewritelab::isa
