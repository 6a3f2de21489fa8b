// A function saves the link register above its locals, so the block holds the return address that
// is used, above the canary. A variadic function stores its registers right below its stack
// arguments and walks from the one to the other, so no block fits between them.
#include "isa/frame_slot.h"

#include <bit>

#include "isa/riscv64/architecture.h"

namespace rewritelab::isa::riscv64 {
namespace {

using Form = Link::Form;

constexpr uint32_t kLoad = 0x03, kLoadFloat = 0x07, kStore = 0x23, kStoreFloat = 0x27;

// A load or store with an offset, in the terms of its full-size encoding.
struct Transfer {
  uint32_t opcode = 0, width = 0;
  Register value = kZero;
  int64_t offset = 0;

  bool stores() const { return opcode == kStore || opcode == kStoreFloat; }
};

Transfer transfer_of(const Instruction& instruction) {
  if (instruction.size == 4) {
    const auto word = load<uint32_t>(instruction.bytes);
    Transfer transfer{word & 0x7f, bits(word, 14, 12), kZero, instruction.immediate};
    transfer.value = transfer.stores() ? bits(word, 24, 20) : bits(word, 11, 7);
    const bool is_float = transfer.opcode == kLoadFloat || transfer.opcode == kStoreFloat;
    const bool is_vector = is_float && (transfer.width == 0 || transfer.width > 4);
    return is_vector || transfer.opcode == 0x2f ? Transfer{} : transfer;
  }
  const uint32_t half = load<uint16_t>(instruction.bytes), kind = bits(half, 15, 13);
  if (kind == 4) return {};
  const bool stores = kind > 4, is_float = kind % 4 == 1;
  Transfer transfer{(stores ? kStore : kLoad) | (is_float ? 4 : 0), 2 + kind % 2,
                    static_cast<Register>(8 + bits(half, 4, 2)), instruction.immediate};
  if ((half & 3) == 0) return transfer;
  const uint32_t field = stores ? bits(half, 12, 7) : bit(half, 12) << 5 | bits(half, 6, 2);
  const uint32_t low = (1U << transfer.width) - 1;
  transfer.value = stores ? bits(half, 6, 2) : bits(half, 11, 7);
  transfer.offset = (field & ~low) | (field & low) << 6;
  return transfer;
}

AddressUse address_use(const Instruction& instruction) {
  AddressUse use{.reads = instruction.reads, .compares = instruction.flow == Flow::kBranch};
  if (instruction.pointers == 0) {
    if (instruction.size != 4) return use;
    const auto word = load<uint32_t>(instruction.bytes);
    const uint32_t opcode = word & 0x7f;
    use.scales = opcode == 0x33 && bits(word, 31, 25) == 0x10;
    use.compares |= opcode == 0x33 && bits(word, 31, 25) == 0 && bits(word, 14, 13) == 1;  // slt
    // Of floating point, only conversions and moves from integers read a general register.
    if (opcode >> 4 == 4 || (opcode == 0x53 && (bits(word, 31, 27) | 4) != 0x1e)) use.reads = 0;
    return use;
  }
  use.base = std::countr_zero(instruction.pointers);
  const Transfer transfer = transfer_of(instruction);
  use.is_vague = transfer.opcode == 0;
  if (use.is_vague) return use;
  use.offset = transfer.offset;
  use.size = 1 << (transfer.width & 3);
  use.stores = transfer.stores();
  use.reads = transfer.opcode == kStore ? set_of(transfer.value) : 0;
  if (use.size == 8 && (transfer.opcode == kLoad || transfer.opcode == kStore)) {
    use.words[0] = transfer.value;
  }
  return use;
}

Bytes reach_across(const Instruction& instruction) {
  const Transfer transfer = transfer_of(instruction);
  const Register base = std::countr_zero(instruction.pointers);
  const auto offset = static_cast<int>(transfer.offset + kCanaryBlockSize);
  Bytes bytes;
  if (transfer.opcode == 0 || !fits_signed(offset, 12)) return bytes;
  const uint32_t operands =
      transfer.stores() ? sd(transfer.value, base, offset) : ld(transfer.value, base, offset);
  append(bytes, (operands & ~0x707fU) | transfer.width << 12 | transfer.opcode);
  return bytes;
}

void move_stack_pointer(int32_t from_depth, int32_t to_depth, Assembler& out) {
  out.word(addi(kSp, kSp, from_depth - to_depth));
  out.note_stack_depth(to_depth);
}

void push(const Guard& guard, Temporaries free, Assembler& out) {
  const int32_t spilled = (free & kBothTemporaries) == kBothTemporaries ? 0 : 16;
  move_stack_pointer(0, kCanaryBlockSize + spilled, out);
  if (spilled != 0) out.word(sd(kT5, kSp, 0));
  out.link(Form::kLoad, guard.word, kT5);
  out.word(sd(kT5, kSp, spilled));
  out.word(sd(kRa, kSp, spilled + 8));
  out.word(spilled != 0 ? ld(kT5, kSp, 0) : addi(kT5, kZero, 0));
  if (spilled != 0) move_stack_pointer(kCanaryBlockSize + spilled, kCanaryBlockSize, out);
}

void check_and_pop(const Guard& guard, Temporaries free, Assembler& out) {
  const int32_t spilled = (free & kBothTemporaries) == kBothTemporaries ? 0 : 16;
  const Label equal = out.new_label();
  if (spilled != 0) {
    move_stack_pointer(0, spilled, out);
    out.word(sd(kT5, kSp, 0));
    out.word(sd(kT6, kSp, 8));
  }
  out.link(Form::kLoad, guard.word, kT5);
  out.word(ld(kT6, kSp, spilled));
  out.link(Form::kBranch, equal, if_equal(kT5, kT6));
  out.link(Form::kCall, guard.on_mismatch);
  out.bind(equal);
  out.word(ld(kRa, kSp, spilled + 8));
  out.word(spilled != 0 ? ld(kT5, kSp, 0) : addi(kT5, kZero, 0));
  out.word(spilled != 0 ? ld(kT6, kSp, 8) : addi(kT6, kZero, 0));
  out.word(addi(kSp, kSp, spilled + kCanaryBlockSize));
}

}  // namespace

const FrameSlot& frame_slot() {
  static const FrameSlot slot{false, kA7, address_use, reach_across, push, check_and_pop};
  return slot;
}

}  // namespace rewritelab::isa::riscv64
