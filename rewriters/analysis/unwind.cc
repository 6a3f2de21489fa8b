#include "rewriters/analysis/unwind.h"

#include <algorithm>

#include "isa/bits.h"
#include "isa/errors.h"

namespace rewritelab::rewriters {
namespace {

// DWARF's pointer encodings: a format in the low bits, and what it is relative to in the high ones.
constexpr uint8_t kOmitted = 0xff, kUnsigned4 = 0x03, kSigned4 = 0x0b;
constexpr uint8_t kFromItself = 0x10, kFromIndex = 0x30;

class Cursor {
 public:
  Cursor(const isa::Elf& elf, uint64_t address) : start_(address), bytes_(elf.bytes_at(address)) {}

  uint64_t address() const { return start_ + position_; }

  uint64_t fixed(size_t size) {
    if (size > bytes_.size() - position_) fail();
    uint64_t value = 0;
    std::memcpy(&value, &bytes_[position_], size);
    position_ += size;
    return value;
  }
  uint8_t byte() { return fixed(1); }

  uint64_t leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t part = byte();
      value |= uint64_t{part & 0x7fU} << shift;
      if (part < 0x80) return is_signed && shift < 57 ? isa::sign_extend(value, shift + 7) : value;
    }
    fail();
  }

  uint64_t pointer(uint8_t encoding) {
    const uint64_t at = address();
    const bool is_signed = (encoding & 8) != 0;
    const int format = encoding & 7;
    if (format > 4) fail();
    const size_t size = format == 0 ? 8 : size_t{1} << (format - 1);
    uint64_t value = format == 1 ? leb128(is_signed) : fixed(size);
    if (is_signed && format != 1) value = isa::sign_extend(value, 8 * size);
    if (value == 0 || (encoding & 0x70) == 0) return value;
    if ((encoding & 0x70) == kFromItself) return at + value;
    if ((encoding & 0x70) == kFromIndex) return start_ + value;
    fail();
  }

  [[noreturn]] void fail() const { throw Refusal(address(), "the unwind tables cannot be read"); }

 private:
  uint64_t start_;
  ByteView bytes_;
  size_t position_ = 0;
};

// What the records that share a CIE have in common.
struct Common {
  uint8_t code_encoding = 0, handlers_encoding = kOmitted;
  bool augmented = false, signal_frame = false;
};

Common read_common(Cursor cursor) {
  cursor.fixed(8);  // length and tag
  const uint8_t version = cursor.byte();
  std::string letters;
  while (const char letter = static_cast<char>(cursor.byte())) letters += letter;
  cursor.leb128();
  cursor.leb128(true);
  version == 1 ? cursor.byte() : cursor.leb128();

  Common common{.augmented = letters.starts_with('z')};
  if (common.augmented) cursor.leb128();
  for (const char letter : letters) {
    if (letter == 'R') common.code_encoding = cursor.byte();
    if (letter == 'L') common.handlers_encoding = cursor.byte();
    if (letter == 'P') cursor.pointer(cursor.byte());
    if (letter == 'S') common.signal_frame = true;
  }
  return common;
}

// True if the rules move the frame's base before they first advance.
bool starts_in_frame(Cursor& cursor, uint64_t end) {
  while (cursor.address() < end) {
    const uint8_t rule = cursor.byte();
    if (rule >> 6 == 1 || (rule >= 0x01 && rule <= 0x04)) return false;  // advance
    if (rule == 0x0e) return cursor.leb128() > 8;                        // def_cfa_offset
    if (rule == 0x0c || rule == 0x0d || rule == 0x0f || rule >> 6 == 2) return true;
    if (rule != 0x00 && rule != 0x2d) return false;  // neither nop nor negate_ra_state
  }
  return false;
}

// The table of call sites that the C++, C and Rust personality routines share.
void read_landing_pads(Cursor cursor, uint64_t function, std::vector<uint64_t>& pads) {
  const uint8_t base_encoding = cursor.byte();
  const uint64_t base = base_encoding == kOmitted ? function : cursor.pointer(base_encoding);
  if (cursor.byte() != kOmitted) cursor.leb128();
  const uint8_t encoding = cursor.byte();
  const uint64_t size = cursor.leb128();
  for (const uint64_t end = cursor.address() + size; cursor.address() < end;) {
    cursor.pointer(encoding);
    cursor.pointer(encoding);
    if (const uint64_t pad = cursor.pointer(encoding)) pads.push_back(base + pad);
    cursor.leb128();
  }
}

// Returns the address after the entry, or 0 at the terminator.
uint64_t read_entry(const isa::Elf& elf, uint64_t address, UnwindTables& tables) {
  Cursor cursor(elf, address);
  const uint64_t length = cursor.fixed(4);
  if (length == 0) return 0;
  const uint64_t end = cursor.address() + length;
  const uint64_t distance = cursor.fixed(4);
  if (distance == 0) return end;

  const Common common = read_common({elf, address + 4 - distance});
  const uint64_t begin = cursor.pointer(common.code_encoding);
  const uint64_t size = cursor.pointer(common.code_encoding & 0x0f);
  if (common.augmented) {
    const uint64_t extra = cursor.leb128(), rules = cursor.address() + extra;
    if (extra != 0 && common.handlers_encoding != kOmitted) {
      const uint64_t handlers = cursor.pointer(common.handlers_encoding);
      if (handlers != 0 && begin != 0)
        read_landing_pads({elf, handlers}, begin, tables.landing_pads);
    }
    cursor = {elf, rules};
  }
  if (begin != 0 && size != 0) {
    tables.records.push_back(
        {address, {begin, begin + size}, common.signal_frame, starts_in_frame(cursor, end)});
  }
  return end;
}

bool read_through_index(const isa::Elf& elf, UnwindTables& tables) {
  const Elf64_Phdr* index = elf.find_segment(PT_GNU_EH_FRAME);
  if (index == nullptr || index->p_filesz == 0) return false;
  Cursor cursor(elf, index->p_vaddr);
  cursor.byte();
  const uint8_t address_encoding = cursor.byte(), count_encoding = cursor.byte();
  const uint8_t encoding = cursor.byte();
  tables.address = cursor.pointer(address_encoding);
  if (count_encoding == kOmitted || encoding == kOmitted) return false;
  for (uint64_t count = cursor.pointer(count_encoding); count > 0; --count) {
    cursor.pointer(encoding);
    read_entry(elf, cursor.pointer(encoding), tables);
  }
  return true;
}

}  // namespace

UnwindTables read_unwind_tables(const isa::Elf& elf) {
  UnwindTables tables;
  if (read_through_index(elf, tables)) return tables;
  uint64_t end = UINT64_MAX;
  for (const isa::Section& section : elf.sections()) {
    if (section.name != ".eh_frame" || section.header.sh_addr == 0) continue;
    tables.address = section.header.sh_addr;
    end = tables.address + section.header.sh_size;
  }
  for (uint64_t at = tables.address; at != 0 && at < end;) at = read_entry(elf, at, tables);
  return tables;
}

std::vector<UnwindRecord> unwind_records_at(const isa::Elf& elf, uint64_t base) {
  std::vector<UnwindRecord> records = read_unwind_tables(elf).records;
  for (UnwindRecord& record : records) {
    record.address += base;
    record.code = {record.code.begin + base, record.code.end + base};
  }
  return records;
}

Bytes unwind_index(uint64_t address, uint64_t eh_frame, std::vector<UnwindRecord> records) {
  std::ranges::stable_sort(records, {},
                           [](const UnwindRecord& record) { return record.code.begin; });
  Bytes index{1, kFromItself | kSigned4, kUnsigned4, kFromIndex | kSigned4};
  append<int32_t>(index, eh_frame - (address + index.size()));
  append<uint32_t>(index, records.size());
  for (const UnwindRecord& record : records) {
    append<int32_t>(index, record.code.begin - address);
    append<int32_t>(index, record.address - address);
  }
  return index;
}

}  // namespace rewritelab::rewriters
