// Reads 64-bit little-endian ELF programs and libraries.
//
// The bytes may be hostile, so every offset is checked and every failure is a BadInput. The
// constructor checks only what the kernel needs in order to run the file; sections and symbols are
// checked when they are asked for.
#pragma once

#include <elf.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isa/bytes.h"

namespace rewritelab::isa {

// In place of PT_INTERP, in a program that maps its loader by itself.
constexpr uint32_t kDeferredInterpreter = PT_LOOS + 0x00726c;

struct Section {
  std::string_view name;
  Elf64_Shdr header;
};

struct Symbol {
  std::string_view name;
  uint64_t address;
  uint64_t size;
  uint8_t type;     // STT_*
  uint8_t binding;  // STB_*
  bool defined;
};

class Elf {
 public:
  // Keeps a view of `bytes`, which must outlive this object and all that it returns.
  explicit Elf(ByteView bytes);

  ByteView bytes() const { return bytes_; }
  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const Elf64_Phdr* find_segment(uint32_t type) const;
  bool position_independent() const { return header_.e_type == ET_DYN; }
  // The path of the dynamic loader; empty for a static program.
  std::string_view interpreter() const;

  // The loaded segment whose memory holds `address`, or null.
  const Elf64_Phdr* segment_at(uint64_t address) const;
  // The file's bytes from `address` to the end of its segment; empty where the file has none.
  ByteView bytes_at(uint64_t address) const;
  // The bytes at a file offset. `what` names them in the error if the file is too short.
  ByteView slice(uint64_t offset, uint64_t size, std::string_view what) const;

  std::vector<Section> sections() const;
  ByteView contents(const Section& section) const;
  // All of .symtab and .dynsym, but for the second symbols that moved code has for debuggers.
  std::vector<Symbol> symbols() const;

  // The dynamic section, without its terminator.
  std::vector<Elf64_Dyn> dynamic() const;
  std::optional<uint64_t> dynamic_value(int64_t tag) const;
  // The strings of all entries with this tag, such as DT_NEEDED.
  std::vector<std::string_view> dynamic_strings(int64_t tag) const;

 private:
  void check_header() const;
  void check_segments() const;

  ByteView bytes_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
};

}  // namespace rewritelab::isa
