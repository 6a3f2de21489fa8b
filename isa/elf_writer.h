// Adds segments to an ELF file. Everything that the file has keeps its address and its offset.
#pragma once

#include "isa/elf.h"

namespace rewritelab::isa {

class ElfWriter {
 public:
  // Makes room for up to `new_segments` more program headers. Throws Refusal past the size limits.
  ElfWriter(const Elf& elf, uint64_t page_size, size_t new_segments);
  // As `new_segments`: an earlier writer made more room than it used.
  static constexpr size_t kHeadersHaveRoom = SIZE_MAX;

  // Where the next segment may start: on a page of its own, above all others.
  uint64_t free_address() const { return align_up(top_, page_size_); }
  // The bytes of the original file at this address, to be changed.
  std::span<uint8_t> patch(uint64_t address, size_t size);

  // Adds a loaded segment at or above `free_address`, and a section that covers its contents.
  // `zeros` follow them in memory.
  void add_segment(const std::string& name, uint64_t address, uint32_t flags, Bytes contents,
                   uint64_t zeros = 0);
  // Keeps addresses free for the guest's own use, with no bytes in the file.
  void reserve(uint64_t address, uint64_t size, uint32_t flags = 0);
  // Points the one program header of this type at a part of the last segment added.
  void describe(uint32_t type, uint64_t address, uint64_t size);
  // Says that the section at `old_address`, if any, is now a part of the last segment added.
  void move_section(uint64_t old_address, uint64_t address, uint64_t size);
  uint16_t section_at(uint64_t address) const;
  // Adds a section that is not loaded.
  void add_section(const std::string& name, Bytes contents);
  // The same with any header, and in place of one that has this name. Gives its number.
  uint16_t set_section(const std::string& name, Elf64_Shdr header, Bytes contents);
  void change_type(uint32_t old_type, uint32_t type);
  void set_entry(uint64_t address) { header_.e_entry = address; }

  // The file's parts. The gaps between them are zero.
  struct Piece {
    uint64_t offset;
    Bytes bytes;
  };
  std::vector<Piece> finish();

 private:
  bool place_headers_in_gap(size_t size);
  void place_headers_at_top(size_t size);
  void insert_load(const Elf64_Phdr& segment);
  uint64_t add_piece(uint64_t offset, Bytes bytes);
  void name_section(const std::string& name, Elf64_Shdr header);

  const Elf& elf_;
  uint64_t page_size_;
  Elf64_Ehdr header_;
  uint64_t headers_address_ = 0;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
  Bytes names_;
  std::vector<Piece> pieces_;
  uint64_t top_ = 0, file_size_ = 0;
};

}  // namespace rewritelab::isa
