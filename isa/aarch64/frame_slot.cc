// Compilers differ in whether they save the link register above the locals or below. So the block
// holds the return address that is used, above the canary.
#include "isa/frame_slot.h"

#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

using Form = Link::Form;

Register not_zero(uint32_t number) { return number == 31 ? kNoRegister : number; }

// The field of a load or store that holds its offset.
struct OffsetField {
  int low = 0, width = 0, scale = 1;
  bool is_signed = true;

  int64_t read(uint32_t word) const {
    const uint32_t field = bits(word, low + width - 1, low);
    return (is_signed ? sign_extend(field, width) : int64_t{field}) * scale;
  }
};

int operand_size(uint32_t word) {
  const uint32_t size = bits(word, 31, 30);
  if (bits(word, 29, 27) == 5) return bit(word, 26) ? 4 << size : 4 << bit(word, 31);
  return bit(word, 26) && bit(word, 23) ? 16 : 1 << size;
}

OffsetField offset_field(uint32_t word) {
  if (bits(word, 29, 27) == 5) return {15, 7, operand_size(word)};
  if (bits(word, 29, 27) != 7) return {};
  if (bit(word, 24)) return {10, 12, operand_size(word), false};
  return bit(word, 21) ? OffsetField{} : OffsetField{12, 9};
}

AddressUse load_or_store(uint32_t word) {
  const Register rt = not_zero(bits(word, 4, 0)), rt2 = not_zero(bits(word, 14, 10));
  const Register rm = not_zero(bits(word, 20, 16));
  const bool is_pair = bits(word, 29, 27) == 5, is_general = !bit(word, 26);
  const OffsetField field = offset_field(word);
  AddressUse use{.base = static_cast<Register>(bits(word, 9, 5))};
  use.stores = is_pair || !is_general ? !bit(word, 22) : bits(word, 23, 22) == 0;
  if (field.width == 0) {
    const bool is_indexed = bits(word, 29, 27) == 7 && bits(word, 11, 10) == 2;
    if (is_indexed) use.index = rm;
    use.is_vague = true;
    if (is_general && (use.stores || !is_indexed)) use.reads = set_of(rt);
    if (is_general && !is_indexed) use.reads |= set_of(rm) | set_of(rt2);
    return use;
  }
  const bool adds_after =
      is_pair ? bits(word, 24, 23) == 1 : !bit(word, 24) && bits(word, 11, 10) == 1;
  use.offset = adds_after ? 0 : field.read(word);
  use.size = operand_size(word) * (is_pair ? 2 : 1);
  if (!is_general) return use;
  const Register second = is_pair ? rt2 : kNoRegister;
  if (use.stores) use.reads = set_of(rt) | set_of(second);
  if (operand_size(word) == 8 && (is_pair || !bit(word, 23))) use.words = {rt, second};
  return use;
}

AddressUse address_use(const Instruction& instruction) {
  const auto word = load<uint32_t>(instruction.bytes);
  const uint32_t group = bits(word, 28, 25);
  const RegisterSet rd = set_of(not_zero(bits(word, 4, 0)));
  const RegisterSet rn = set_of(not_zero(bits(word, 9, 5)));
  const RegisterSet rm = set_of(not_zero(bits(word, 20, 16)));
  if (instruction.pc_relative) return {};
  if ((group & 5) == 4) return load_or_store(word);
  AddressUse use{.reads = set_of(instruction.source)};
  if (group == 2) {  // SVE, whose offsets count in vectors
    use.reads |= rn | rm;
    if (bit(word, 31)) use.base = bits(word, 9, 5);
    use.is_vague = true;
  } else if (group >> 1 == 4) {
    const uint32_t kind = bits(word, 25, 23);
    if (kind != 5) use.reads |= rn | (kind == 7 ? rm : 0) | (bits(word, 30, 23) == 0x66 ? rd : 0);
    use.compares = kind == 2 && bit(word, 29) && rd == 0;
  } else if (group >> 1 == 5) {
    constexpr uint32_t kPaciasp = 0xd503233f, kAutiasp = 0xd50323bf;
    use.signs = word == kPaciasp || word == kAutiasp;
    use.signs_otherwise = ((word & 0xffffff1f) == 0xd503231f && !use.signs) ||
                          (bits(word, 31, 25) == 0x6b && bit(word, 11));
  } else if ((group & 7) == 5) {
    use.reads |= rn | (bits(word, 30, 21) == 0x2d6 ? 0 : rm);
    if (bits(word, 28, 24) == 0x1b) use.reads |= set_of(not_zero(bits(word, 14, 10)));
    use.compares =
        bits(word, 28, 21) == 0xd2 || (bits(word, 28, 24) == 0x0b && bit(word, 29) && rd == 0);
    use.scales = bit(word, 21) ? bits(word, 14, 10) != 0x18 : bits(word, 15, 10) != 0;
  } else if ((word & 0x7f3ffc00) == 0x1e270000 || (word & 0x9fe0e400) == 0x0e000400 ||
             (word & 0xfffffc00) == 0x9eaf0000) {
    use.reads = rn;  // fmov, dup and ins take it into a vector register
  }
  return use;
}

Bytes reach_across(const Instruction& instruction) {
  const auto word = load<uint32_t>(instruction.bytes);
  const OffsetField field = offset_field(word);
  const bool writes_back =
      bits(word, 29, 27) == 5 ? bit(word, 23) : !bit(word, 24) && bit(word, 10);
  if (field.width == 0 || writes_back) return {};
  const int64_t offset = field.read(word) + kCanaryBlockSize;
  const uint32_t mask = (1U << field.width) - 1;
  const uint32_t changed = (word & ~(mask << field.low)) | (offset / field.scale & mask)
                                                               << field.low;
  Bytes bytes;
  if (field.read(changed) == offset) append(bytes, changed);
  return bytes;
}

constexpr uint32_t clear(Register number) { return 0xd2800000 | number; }

// These work on x17, so that a signal never finds the link register other than its rules say.
constexpr uint32_t kSign = 0xd503211f, kAuthenticate = 0xd503219f;  // pacia1716, autia1716

void push(const Guard& guard, Temporaries free, Assembler& out) {
  const bool spills = (free & kBothTemporaries) != kBothTemporaries;
  if (spills) {
    out.word(0xa9be47f0);  // stp x16, x17, [sp, -32]!
    out.note_stack_depth(kCanaryBlockSize + 16);
  }
  if (guard.signs) {
    out.word(add_immediate(kX16, kSp, spills ? kCanaryBlockSize + 16 : 0));
    out.word(add_immediate(kX17, kLr, 0));
    out.word(kSign);
  }
  const Register link = guard.signs ? kX17 : kLr;
  out.link(Form::kLoad, guard.word, kX16);
  out.word(spills ? 0xa90103f0 | link << 10 : push_pair(kX16, link));  // stp x16, link, the block
  if (spills) out.word(pop_pair(kX16, kX17));
  out.note_stack_depth(kCanaryBlockSize);
  if (!spills) out.word(clear(kX16));
}

void check_and_pop(const Guard& guard, Temporaries free, Assembler& out) {
  const bool spills = (free & kBothTemporaries) != kBothTemporaries;
  const uint32_t block = spills ? 16 : 0;
  const auto load_word = [&](Register to, uint32_t offset) {
    out.word(0xf94003e0 | offset / 8 << 10 | to);  // ldr to, [sp, offset]
  };
  const Label equal = out.new_label();
  if (spills) {
    out.word(push_pair(kX16, kX17));
    out.note_stack_depth(16);
  }
  out.link(Form::kLoad, guard.word, kX16);
  load_word(kX17, block);
  out.word(0xca110210);  // eor x16, x16, x17
  out.link(Form::kBranch, equal, if_zero(kX16));
  out.link(Form::kCall, guard.on_mismatch);
  out.bind(equal);
  load_word(kX17, block + 8);
  if (guard.signs) {
    out.word(add_immediate(kX16, kSp, block + kCanaryBlockSize));
    out.word(kAuthenticate);
  }
  out.word(add_immediate(kLr, kX17, 0));
  if (spills) {
    out.word(pop_pair(kX16, kX17));
    out.note_stack_depth(0);
  }
  out.word(add_immediate(kSp, kSp, kCanaryBlockSize));
}

}  // namespace

const FrameSlot& frame_slot() {
  static const FrameSlot slot{true, kNoRegister, address_use, reach_across, push, check_and_pop};
  return slot;
}

}  // namespace rewritelab::isa::aarch64
