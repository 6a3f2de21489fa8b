// The encoding of .eh_frame: its numbers, its two kinds of entry, and the rules within them.
#pragma once

#include <string_view>

#include "isa/bits.h"
#include "isa/errors.h"
#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters::dwarf {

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
  uint64_t code_unit = 0, data_unit = 0, return_column = 0;
  Range rules;
};

struct Record {
  Common common;
  Range code;             // empty for an entry that is a CIE
  uint64_t handlers = 0;  // the table of its landing pads
  Range rules;            // they end where the next entry begins, or at 0 in the terminator
};

Record read_record(const isa::Elf& elf, uint64_t address);

// The last three have an operand in their low six bits.
enum Rule : uint8_t {
  kAdvance1 = 0x02,
  kAdvance4 = 0x04,
  kSavedExtended = 0x05,
  kResetExtended = 0x06,
  kUndefined = 0x07,
  kSameValue = 0x08,
  kInRegister = 0x09,
  kRemember = 0x0a,
  kRestore = 0x0b,
  kBase = 0x0c,
  kBaseRegister = 0x0d,
  kBaseOffset = 0x0e,
  kBaseExpression = 0x0f,
  kExpression = 0x10,
  kSavedSigned = 0x11,
  kBaseSigned = 0x12,
  kBaseOffsetSigned = 0x13,
  kValue = 0x14,
  kValueSigned = 0x15,
  kValueExpression = 0x16,
  kToggleSigned = 0x2d,
  kArgumentsSize = 0x2e,
  kSavedNegative = 0x2f,
  kAdvance = 0x40,
  kSaved = 0x80,
  kReset = 0xc0,
};

// What follows a rule: `n` is a number, `s` a signed one, and `b` a block with its size first.
std::string_view operands_of(uint8_t rule);

}  // namespace rewritelab::rewriters::dwarf
