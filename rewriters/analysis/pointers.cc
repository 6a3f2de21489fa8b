#include "rewriters/analysis/pointers.h"

#include "rewriters/analysis/relocations.h"

namespace rewritelab::rewriters {
namespace {

void mark_word_at(Listing& listing, uint64_t address) {
  const ByteView word = listing.elf.bytes_at(address);
  if (word.size() >= 8) listing.mark(load<uint64_t>(word.data()), kAddressTaken);
}

void mark_relocations(Listing& listing) {
  const auto& types = listing.architecture.relocations;
  for (const Elf64_Rela& relocation : read_relocations(listing.elf)) {
    const uint32_t type = ELF64_R_TYPE(relocation.r_info);
    if (type == types.relative) listing.mark(relocation.r_addend, kAddressTaken);
    if (type == types.irelative) listing.mark(relocation.r_addend, kCalled);
    if (type == types.jump_slot) mark_word_at(listing, relocation.r_offset);
    // The loader writes there, so it is no code that could move.
    for (const uint64_t byte : {0, 7}) listing.mark(relocation.r_offset + byte, kData);
  }
}

// A fixed-address file needs no relocations, so any aligned word may be a pointer.
void mark_all_words(Listing& listing) {
  for (const Elf64_Phdr& segment : listing.elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    const ByteView bytes = listing.elf.bytes_at(align_up(segment.p_vaddr, 8));
    for (size_t offset = 0; offset + 8 <= bytes.size(); offset += 8) {
      listing.mark(load<uint64_t>(&bytes[offset]), kAddressTaken);
    }
  }
}

// Follows addresses through registers, in the order in which instructions stand.
class AddressTracker {
 public:
  explicit AddressTracker(Listing& listing)
      : listing_(listing), fixed_(!listing.elf.position_independent()) {}

  std::vector<Sum> run() {
    for (Index index = 0; index < listing_.size(); ++index) {
      const Slot& slot = listing_[index];
      if (slot.has(kPadding)) continue;
      if (!slot.has(kSuspect) && (slot.forms_address || tracked_ != 0))
        step(index, listing_.decode(index));
      if (slot.falls_through() && !isa::is_call(slot.flow)) continue;
      // High parts are often set far ahead of their use, in registers that outlive calls.
      for (isa::RegisterSet rest = tracked_; rest != 0; rest &= rest - 1) {
        const Register number = std::countr_zero(rest);
        if (values_[number].kind != Kind::kHighPart) tracked_ &= ~isa::set_of(number);
      }
    }
    return std::move(summed_);
  }

 private:
  enum class Kind : uint8_t { kUnknown, kHighPart, kExact, kIndexed };
  struct Value {
    Kind kind = Kind::kUnknown;
    uint64_t address = 0;
    bool certain = false;
  };

  Value value_of(Register number) const {
    return (tracked_ & isa::set_of(number)) != 0 ? values_[number] : Value{};
  }

  void mark(Index from, uint64_t address, Mark mark) {
    if (listing_.is_executable(address) && listing_.looks_clean(from)) listing_.mark(address, mark);
  }

  void step(Index index, const Instruction& instruction) {
    if (instruction.access != 0 && (fixed_ || instruction.pc_relative)) {
      mark(index, instruction.access, kData);
    }
    if (fixed_) mark(index, instruction.literal, kAddressTaken);
    for (isa::RegisterSet rest = instruction.pointers & tracked_; rest != 0; rest &= rest - 1) {
      const Value base = values_[std::countr_zero(rest)];

      mark(index, base.address + (base.kind == Kind::kHighPart ? instruction.immediate : 0), kData);
    }

    const Value result = evaluate(index, instruction);
    tracked_ &= ~instruction.writes;
    if (result.kind == Kind::kUnknown) return;
    if (result.kind != Kind::kHighPart && !listing_.is_executable(result.address)) return;
    tracked_ |= isa::set_of(instruction.destination);
    values_[instruction.destination] = result;
    if (result.kind == Kind::kExact) mark(index, result.address, kAddressTaken);
  }

  Value evaluate(Index index, const Instruction& instruction) {
    const auto immediate = static_cast<uint64_t>(instruction.immediate);
    const Value source = value_of(instruction.source);
    switch (instruction.operation) {
      case Operation::kConstant:
      case Operation::kHighPart:
        if (!fixed_ && !instruction.pc_relative) return {};
        return {instruction.operation == Operation::kConstant ? Kind::kExact : Kind::kHighPart,
                immediate, instruction.pc_relative};
      case Operation::kAddImmediate:
        return {source.kind == Kind::kHighPart ? Kind::kExact : source.kind,
                source.address + immediate, source.certain};
      case Operation::kAdd:
      case Operation::kSubtract:
        for (const Value operand : {source, value_of(instruction.second)}) {
          if (operand.kind != Kind::kExact) continue;
          const Index base = listing_.find(operand.address);
          const bool distance =
              instruction.operation == Operation::kSubtract && operand.address != source.address;
          if (base != kNoIndex && !distance && listing_.looks_clean(index)) {
            summed_.push_back({index, base, operand.certain});
          }
          return {distance ? Kind::kUnknown : Kind::kIndexed, operand.address};
        }
        [[fallthrough]];
      default: return {};
    }
  }

  Listing& listing_;
  bool fixed_;
  isa::RegisterSet tracked_ = 0;
  std::array<Value, 32> values_{};
  std::vector<Sum> summed_;
};

}  // namespace

void mark_pointers_in_data(Listing& listing) {
  if (!listing.elf.position_independent()) mark_all_words(listing);
  mark_relocations(listing);
}

std::vector<Sum> mark_pointers_in_code(Listing& listing) { return AddressTracker(listing).run(); }

}  // namespace rewritelab::rewriters
