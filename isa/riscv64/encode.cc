// Encodes links, and moves instructions, on riscv64.
#include "isa/riscv64/architecture.h"

namespace rewritelab::isa::riscv64 {
namespace {

using Form = Link::Form;

constexpr uint16_t kShortNoOp = 0x0001;
// c.addi sp, -16 and c.sdsp t1, 0(sp); then c.ldsp t1, 0(sp) and c.addi sp, 16.
constexpr uint32_t kSpill = 0xe01a1141, kUnspill = 0x01416302;

uint32_t jal(Register link, int64_t distance) {
  return bit(distance, 20) << 31 | bits(distance, 10, 1) << 21 | bit(distance, 11) << 20 |
         bits(distance, 19, 12) << 12 | link << 7 | 0x6f;
}
uint32_t jalr(Register link, Register base, int64_t offset) {
  return i_type(0x67, 0, link, base, offset);
}
uint16_t short_jump(int64_t distance) {
  return 0xa001 | bit(distance, 11) << 12 | bit(distance, 4) << 11 | bits(distance, 9, 8) << 9 |
         bit(distance, 10) << 8 | bit(distance, 6) << 7 | bit(distance, 7) << 6 |
         bits(distance, 3, 1) << 3 | bit(distance, 5) << 2;
}
uint32_t branch(uint32_t condition, int64_t distance) {
  return condition | bit(distance, 12) << 31 | bits(distance, 10, 5) << 25 |
         bits(distance, 4, 1) << 8 | bit(distance, 11) << 7;
}
uint32_t opposite(uint32_t condition) { return condition ^ 1 << 12; }

// The instruction that follows takes the low 12 bits as signed, hence the rounding.
uint32_t auipc(Register to, int64_t distance) {
  return ((distance + 0x800) & 0xfffff000) | to << 7 | 0x17;
}

size_t pair(uint8_t* out, Register through, int64_t distance, uint32_t second) {
  store(out, auipc(through, distance));
  store(out + 4, second);
  return fits_signed(distance + 0x800, 32) ? 8 : 0;
}

size_t jump(const Link& link, int64_t distance, size_t at_least, uint8_t* out) {
  if (at_least <= 2 && !link.far && fits_signed(distance, 12)) {
    store(out, short_jump(distance));
    return 2;
  }
  if (!link.far && fits_signed(distance, 21)) {
    // Alignment elsewhere can bring a far target near again; the rest then stays as traps.
    std::memset(out, 0, std::max<size_t>(at_least, 4));
    store(out, jal(kZero, distance));
    return std::max<size_t>(at_least, 4);
  }
  if (link.scratch != kNoRegister) {
    return pair(out, link.scratch, distance, jalr(kZero, link.scratch, distance));
  }
  if (!link.may_spill) return 0;
  store(out, kSpill);
  distance -= sizeof kSpill + sizeof kUnspill;
  return pair(out + 4, kT1, distance, jalr(kZero, kT1, distance)) == 0 ? 0 : 12;
}

class RiscvEncoder final : public Encoder {
 public:
  size_t encode(const Link& link, uint64_t from, uint64_t to, size_t at_least,
                Buffer& buffer) const override {
    const auto distance = static_cast<int64_t>(to - from);
    const uint32_t operand = link.operand;
    uint8_t* out = buffer.data();
    switch (link.form) {
      case Form::kJump: return jump(link, distance, at_least, out);
      case Form::kBranch: {
        if (at_least <= 4 && !link.far && fits_signed(distance, 13)) {
          store(out, branch(operand, distance));
          return 4;
        }
        const size_t size = jump(link, distance - 4, std::max<size_t>(at_least, 8) - 4, out + 4);
        store(out, branch(opposite(operand), 4 + size));
        return size == 0 ? 0 : 4 + size;
      }
      case Form::kCall: return pair(out, kRa, distance, jalr(kRa, kRa, distance));
      case Form::kAddress:
      case Form::kPage: return pair(out, operand, distance, addi(operand, operand, distance));
      case Form::kLoad: return pair(out, operand, distance, ld(operand, operand, distance));
      case Form::kHidden:
        store(out, operand << 7 | 0x37);                        // lui
        store(out + 4, i_type(0x1b, 0, operand, operand, 0));   // addiw
        store(out + 8, i_type(0x13, 1, operand, operand, 16));  // slli
        return 12;
      default: return 0;
    }
  }

  size_t fixup_offset(const Link& link, size_t size) const override {
    return link.form == Form::kHidden ? 0 : size - 8;
  }

  void fill_with_no_ops(std::span<uint8_t> bytes) const override {
    for (size_t i = 0; i < bytes.size(); i += 2) store(&bytes[i], kShortNoOp);
  }

  // Setting the link by hand would destroy the target of `jalr ra, ra`.
  bool can_relocate(const Instruction& instruction) const override {
    return !is_indirect(instruction) || instruction.destination != instruction.source;
  }

  void relocate(const Instruction& instruction, Target target, Assembler& out) const override {
    const Register link = instruction.destination;
    const bool transfers = has_target(instruction.flow) || is_indirect(instruction);
    if (transfers && link != kNoRegister) out.link(Form::kAddress, instruction.end(), link);

    if (instruction.flow == Flow::kBranch) {
      const uint32_t kind =
          instruction.size == 2 ? bit(instruction.bytes[1], 5) : bits(instruction.bytes[1], 6, 4);
      out.link(Form::kBranch, target, condition(kind, instruction.source, instruction.second));
    } else if (has_target(instruction.flow)) {
      out.jump(target);
    } else if (transfers) {
      out.word(jalr(kZero, instruction.source, instruction.immediate));
    } else if (instruction.pc_relative) {
      // The exact old value serves every instruction that adds low bits to it, wherever it is.
      out.link(Form::kAddress, static_cast<uint64_t>(instruction.immediate), link);
    } else {
      out.bytes(instruction.view());
    }
  }

  void spill_pad(Assembler& out) const override {
    out.note_stack_depth(16);
    out.word(kUnspill);
    out.note_stack_depth(0);
  }

 private:
  static bool is_indirect(const Instruction& instruction) {
    return instruction.flow == Flow::kIndirectCall || instruction.flow == Flow::kIndirectJump;
  }
};

}  // namespace

const Encoder& encoder() {
  static const RiscvEncoder instance;
  return instance;
}

}  // namespace rewritelab::isa::riscv64
