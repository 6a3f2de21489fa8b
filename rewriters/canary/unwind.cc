// Rules count from the caller's stack pointer, which is now further from everything in the frame.
// A copy shares the original's CIE and its table of landing pads.
#include "rewriters/canary/unwind.h"

#include "isa/frame_slot.h"
#include "rewriters/analysis/dwarf.h"

namespace rewritelab::rewriters::canary {
namespace {

using namespace dwarf;
using isa::kCanaryBlockSize;

// 0 for an encoding whose size varies, or which the loader would have to relocate.
size_t size_of(const isa::Elf& elf, uint8_t encoding) {
  const bool is_usable =
      (encoding & 0xf0) == kFromItself || ((encoding & 0xf0) == 0 && !elf.position_independent());
  const int format = encoding & 7;
  return !is_usable ? 0 : format == 3 ? 4 : format == 0 || format == 4 ? 8 : 0;
}

class Corrector {
 public:
  Corrector(const Listing& listing, const UnwindRecord& record, uint64_t from, uint64_t address)
      : elf_(listing.elf),
        record_(read_record(elf_, record.address)),
        original_(record.address),
        address_(address),
        from_(from),
        reached_(record_.code.begin),
        written_(reached_),
        pushed_(listing.architecture.link_register == isa::kNoRegister ? 8 : 0) {}

  std::optional<Bytes> run() {
    const Common& common = record_.common;
    const auto unit = static_cast<int64_t>(common.data_unit);
    if (common.signal_frame || common.code_unit == 0 || unit >= 0 || 8 % unit != 0 ||
        (from_ - reached_) % common.code_unit != 0 || !write_header()) {
      return std::nullopt;
    }
    advance_to(from_);
    bytes_.push_back(kBaseOffset);
    number(pushed_ + kCanaryBlockSize);
    for (Cursor cursor(elf_, record_.rules.begin); cursor.address() < record_.rules.end;) {
      if (!copy_rule(cursor)) return std::nullopt;
    }
    bytes_.resize(align_up(bytes_.size(), 4));
    store<uint32_t>(bytes_.data(), bytes_.size() - 4);
    return std::move(bytes_);
  }

 private:
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(value | 0x80);
    bytes_.push_back(value);
  }

  void fixed(uint64_t value, size_t size) {
    size == 4 ? append<uint32_t>(bytes_, value) : append(bytes_, value);
  }

  void pointer(uint64_t value, uint8_t encoding) {
    const bool is_relative = value != 0 && (encoding & kFromItself) != 0;
    fixed(value - (is_relative ? address_ + bytes_.size() : 0), size_of(elf_, encoding));
  }

  bool write_header() {
    const Common& common = record_.common;
    const bool has_handlers = common.handlers_encoding != kOmitted;
    const size_t size = size_of(elf_, common.code_encoding);
    const size_t extra = has_handlers ? size_of(elf_, common.handlers_encoding) : 0;
    if (size == 0 || (has_handlers && extra == 0)) return false;
    fixed(0, 4);
    fixed(Cursor(elf_, original_ + 4).fixed(4) + address_ - original_, 4);
    pointer(record_.code.begin, common.code_encoding);
    fixed(record_.code.end - record_.code.begin, size);
    if (common.augmented) number(extra);
    if (has_handlers) pointer(record_.handlers, common.handlers_encoding);
    return true;
  }

  void advance_to(uint64_t place) {
    const uint64_t units = (place - written_) / record_.common.code_unit;
    if (units >= kAdvance) {
      bytes_.push_back(kAdvance4);
      fixed(units, 4);
    } else if (units != 0) {
      bytes_.push_back(kAdvance + units);
    }
    written_ = place;
  }

  bool save(uint64_t column, uint64_t units) {
    const int64_t unit = -static_cast<int64_t>(record_.common.data_unit);
    if (static_cast<int64_t>(units) <= 0) return false;
    if (is_in_block(column)) return true;
    const bool is_in_frame = units * unit > pushed_;
    bytes_.push_back(kSavedExtended);
    number(column);
    number(units + (is_in_frame ? kCanaryBlockSize / unit : 0));
    return true;
  }

  // Unwinders authenticate with the caller's stack pointer. Only the block's copy was signed with
  // it.
  bool is_in_block(uint64_t column) const {
    return is_signed_.back() && column == record_.common.return_column;
  }

  void toggle_signed() {
    is_signed_.back() = !is_signed_.back();
    bytes_.push_back(kToggleSigned);
    bytes_.push_back(is_signed_.back() ? kSavedExtended : kResetExtended);
    number(record_.common.return_column);
    if (is_signed_.back()) number(8 / -record_.common.data_unit);
  }

  bool copy_rule(Cursor& cursor) {
    const uint8_t rule = cursor.byte(), low = rule & 0x3f;
    const uint8_t kind = rule < kAdvance ? rule : rule - low;
    if (kind == 0) return true;
    if (kind == kAdvance || (kind >= kAdvance1 && kind <= kAdvance4)) {
      const uint64_t units = kind == kAdvance ? low : cursor.fixed(size_t{1} << (kind - kAdvance1));
      reached_ += units * record_.common.code_unit;
      return true;
    }
    if (reached_ < from_) return false;
    advance_to(reached_);
    switch (kind) {
      case kSaved: return save(low, cursor.leb128());
      case kSavedExtended:
      case kSavedSigned: {
        const uint64_t column = cursor.leb128();
        return save(column, cursor.leb128(kind == kSavedSigned));
      }
      case kBase:
      case kBaseOffset:
        bytes_.push_back(rule);
        if (kind == kBase) number(cursor.leb128());
        number(cursor.leb128() + kCanaryBlockSize);
        return true;
      case kToggleSigned: toggle_signed(); return true;
      case kRemember:
        is_signed_.push_back(is_signed_.back());
        bytes_.push_back(rule);
        return true;
      case kRestore:
        is_signed_.pop_back();
        bytes_.push_back(rule);
        return !is_signed_.empty();
      case kReset:
        if (!is_in_block(low)) bytes_.push_back(rule);
        return true;
      case kResetExtended:
      case kUndefined:
      case kSameValue:
      case kInRegister:
      case kBaseRegister:
      case kArgumentsSize:
        bytes_.push_back(rule);
        for (size_t left = operands_of(rule).size(); left > 0; --left) number(cursor.leb128());
        return true;
      default: return false;
    }
  }

  const isa::Elf& elf_;
  Record record_;
  uint64_t original_, address_, from_;
  uint64_t reached_, written_;          // in the code, by the rules read and by those written
  uint64_t pushed_;                     // by a call
  std::vector<bool> is_signed_{false};  // the return address; and in each remembered state
  Bytes bytes_;
};

}  // namespace

std::optional<Bytes> corrected_record(const Listing& listing, const UnwindRecord& record,
                                      uint64_t from, uint64_t address) {
  try {
    return Corrector(listing, record, from, address).run();
  } catch (const Refusal&) {
    return std::nullopt;  // the function is then listed for its unwind rules
  }
}

Range size_field(const isa::Elf& elf, const UnwindRecord& record) {
  const size_t size = size_of(elf, read_record(elf, record.address).common.code_encoding);
  return {record.address + 8 + size, record.address + 8 + 2 * size};
}

std::vector<CallSite> call_sites(const isa::Elf& elf, const UnwindRecord& record) {
  const uint64_t handlers = read_record(elf, record.address).handlers;
  return handlers == 0 ? std::vector<CallSite>{}
                       : read_call_sites(elf, handlers, record.code.begin);
}

}  // namespace rewritelab::rewriters::canary
