#include "rewriters/call_policy/frame_tables.h"

#include <algorithm>

#include "isa/spills.h"
#include "rewriters/analysis/dwarf.h"

namespace rewritelab::rewriters {
namespace {

using namespace dwarf;

// Runs one record's rules, forward only, and keeps the three columns that a walk needs.
class Interpreter {
 public:
  Interpreter(const Listing& listing, uint64_t address)
      : listing_(listing),
        spilling_(isa::spilling_of(listing.architecture)),
        record_(read_record(listing.elf, address)),
        cursor_(listing.elf, record_.common.rules.begin),
        reached_(record_.code.begin) {
    while (cursor_.address() < record_.common.rules.end) step();
    initial_ = row_;
    cursor_ = {listing.elf, record_.rules.begin};
  }

  FrameRule rule_at(uint64_t address) {
    while (reached_ <= address && cursor_.address() < record_.rules.end) step();
    if (row_.return_address == kNowhere) return {FrameRule::kOutermost};
    const bool from_stack = row_.base == spilling_.stack_pointer_column;
    const bool in_register = row_.return_address == FrameRule::kInItsRegister;
    if (record_.common.signal_frame || row_.return_address > 0 || row_.switches_stack ||
        (!from_stack && row_.base != spilling_.frame_pointer_column) ||
        !isa::fits_signed(row_.distance, 31) ||
        (in_register && record_.common.return_column != listing_.architecture.link_register)) {
      return {};
    }
    return {from_stack ? FrameRule::kAboveStackPointer : FrameRule::kAboveFramePointer,
            static_cast<int32_t>(row_.distance), row_.return_address,
            std::min(row_.frame_pointer, FrameRule::kNotKept)};
  }

 private:
  static constexpr int32_t kElsewhere = FrameRule::kNotKept, kNowhere = 2;
  static constexpr uint64_t kNoBase = UINT64_MAX;

  struct Row {
    uint64_t base = kNoBase;
    int64_t distance = 0;
    int32_t return_address = FrameRule::kInItsRegister, frame_pointer = FrameRule::kInItsRegister;
    bool switches_stack = false;  // the caller's stack pointer is not the frame's top
  };

  void set(uint64_t column, int32_t where) {
    if (column == record_.common.return_column) row_.return_address = where;
    if (column == spilling_.frame_pointer_column) row_.frame_pointer = where;
    if (column == spilling_.stack_pointer_column) row_.switches_stack = where != 0;
  }
  void save(uint64_t column, uint64_t units) {
    const auto offset = static_cast<int64_t>(units * record_.common.data_unit);
    set(column, offset < 0 && offset > INT32_MIN ? static_cast<int32_t>(offset) : kElsewhere);
  }
  void reset(uint64_t column) {
    const bool returns = column == record_.common.return_column;
    set(column, returns ? initial_.return_address : FrameRule::kInItsRegister);
  }

  void step() {
    const uint8_t rule = cursor_.byte(), low = rule & 0x3f;
    uint64_t operands[2] = {};
    for (size_t i = 0; const char kind : operands_of(rule)) {
      const uint64_t number = operands[i++] = cursor_.leb128(kind == 's');
      for (uint64_t left = kind == 'b' ? number : 0; left > 0; --left) cursor_.byte();
    }
    const auto [first, second] = operands;
    const Common& common = record_.common;
    switch (rule < kAdvance ? rule : rule - low) {
      case kAdvance: reached_ += low * common.code_unit; break;
      case kAdvance1 ... kAdvance4:
        reached_ += cursor_.fixed(size_t{1} << (rule - kAdvance1)) * common.code_unit;
        break;
      case kSaved: return save(low, first);
      case kSavedExtended:
      case kSavedSigned: return save(first, second);
      case kSavedNegative: return save(first, -second);
      case kReset: return reset(low);
      case kResetExtended: return reset(first);
      case kUndefined: return set(first, kNowhere);
      case kSameValue: return set(first, FrameRule::kInItsRegister);
      case kInRegister:
      case kExpression:
      case kValue:
      case kValueSigned:
      case kValueExpression: return set(first, kElsewhere);
      case kRemember: return remembered_.push_back(row_);
      case kRestore:
        if (remembered_.empty()) cursor_.fail();
        row_ = remembered_.back();
        return remembered_.pop_back();
      case kBase:
      case kBaseSigned:
        row_.distance = static_cast<int64_t>(rule == kBase ? second : second * common.data_unit);
        [[fallthrough]];
      case kBaseRegister: row_.base = first; break;
      case kBaseOffset: row_.distance = static_cast<int64_t>(first); break;
      case kBaseOffsetSigned: row_.distance = static_cast<int64_t>(first * common.data_unit); break;
      case kBaseExpression: row_.base = kNoBase; break;
      default: break;
    }
  }

  const Listing& listing_;
  const isa::Spilling& spilling_;
  Record record_;
  Cursor cursor_;
  uint64_t reached_;  // the rules still to come take effect here or later
  Row row_, initial_;
  std::vector<Row> remembered_;
};

}  // namespace

std::vector<FrameRule> stated_frame_rules(const Module& module, std::span<const Index> places) {
  const Listing& listing = module.listing;
  const auto address_of = [&](Index place) { return listing.address(place); };
  std::vector<FrameRule> rules(places.size());
  for (const UnwindRecord& record : module.unwind.records) {
    auto place = std::ranges::lower_bound(places, record.code.begin, {}, address_of);
    const auto end = std::ranges::lower_bound(places, record.code.end, {}, address_of);
    if (place >= end) continue;
    try {
      for (Interpreter interpreter(listing, record.address); place != end; ++place) {
        rules[place - places.begin()] = interpreter.rule_at(listing.end(*place) - 1);
      }
    } catch (const Refusal&) {
      // Only an unwinder would have minded, so this is no reason to refuse the file.
      for (; place != end; ++place) rules[place - places.begin()] = {};
    }
  }
  return rules;
}

}  // namespace rewritelab::rewriters
