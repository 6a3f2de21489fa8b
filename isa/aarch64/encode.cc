// Encodes links, and moves instructions, on aarch64.
#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

using Form = Link::Form;

constexpr uint32_t kNoOp = 0xd503201f, kB = 0x14000000, kBl = 0x94000000;
constexpr uint32_t kReturnThrough = 0xd65f0000;
constexpr uint32_t kBtiC = 0xd503245f, kBtiJc = 0xd50324df;

int distance_width(uint32_t branch) { return bits(branch, 30, 25) == 0x1b ? 14 : 19; }

uint32_t with_distance(uint32_t branch, int64_t words) {
  const uint32_t mask = (1U << distance_width(branch)) - 1;
  return (branch & ~(mask << 5)) | (words & mask) << 5;
}

uint32_t opposite(uint32_t branch) { return branch ^ (bits(branch, 31, 24) == 0x54 ? 1 : 1 << 24); }

uint32_t adrp(Register to, int64_t pages) {
  return 0x90000000 | bits(pages, 1, 0) << 29 | bits(pages, 20, 2) << 5 | to;
}

class ArmEncoder final : public Encoder {
 public:
  size_t encode(const Link& link, uint64_t from, uint64_t to, size_t at_least,
                Buffer& out) const override {
    const auto emit = [&](bool reaches, std::initializer_list<uint32_t> code) -> size_t {
      std::memcpy(out.data(), code.begin(), code.size() * 4);
      return reaches ? code.size() * 4 : 0;
    };
    const int64_t words = static_cast<int64_t>(to - from) / 4;
    const int64_t pages =
        static_cast<int64_t>(align_down(to, 4096) - align_down(from, 4096)) / 4096;
    const uint32_t operand = link.operand, low = to % 4096;
    switch (link.form) {
      case Form::kJump: return emit(fits_signed(words, 26), {kB | bits(words, 25, 0)});
      case Form::kCall: return emit(fits_signed(words, 26), {kBl | bits(words, 25, 0)});
      case Form::kBranch:
        if (at_least <= 4 && !link.far && fits_signed(words, distance_width(operand))) {
          return emit(true, {with_distance(operand, words)});
        }
        return emit(fits_signed(words - 1, 26),
                    {with_distance(opposite(operand), 2), kB | bits(words - 1, 25, 0)});
      case Form::kPage: return emit(fits_signed(pages, 21), {adrp(operand, pages)});
      case Form::kAddress:
        return emit(fits_signed(pages, 21),
                    {adrp(operand, pages), add_immediate(operand, operand, low)});
      case Form::kLoad:
        return emit(fits_signed(pages, 21),
                    {adrp(operand, pages), 0xf9400000 | low / 8 << 10 | operand << 5 | operand});
      case Form::kHidden:
        return emit(true, {0xd2c00000 | operand, 0xf2a00000 | operand});  // movz, movk
      default: return 0;
    }
  }

  size_t fixup_offset(const Link& link, size_t) const override {
    return link.form == Form::kBranch ? 4 : 0;
  }

  void fill_with_no_ops(std::span<uint8_t> bytes) const override {
    for (size_t i = 0; i < bytes.size(); i += 4) store(&bytes[i], kNoOp);
  }

  // Setting the link by hand would destroy the target of `blr x30`, and `blraa` has no such twin.
  bool can_relocate(const Instruction& instruction) const override {
    return instruction.flow != Flow::kIndirectCall ||
           (instruction.source != kLr && !bit(load<uint32_t>(instruction.bytes), 11));
  }

  void relocate(const Instruction& instruction, Target target, Assembler& out) const override {
    const auto word = load<uint32_t>(instruction.bytes);
    if (instruction.flow == Flow::kIndirectCall) {
      // The callee's marker would turn a `br` away, but nothing turns away a `ret`.
      out.link(Form::kAddress, instruction.end(), kLr);
      return out.word(kReturnThrough | instruction.source << 5);
    }
    if (!instruction.pc_relative) return out.word(word);
    if (instruction.flow == Flow::kCall) out.link(Form::kAddress, instruction.end(), kLr);
    if (instruction.flow == Flow::kCall || instruction.flow == Flow::kJump) return out.jump(target);
    if (instruction.flow == Flow::kBranch) return out.link(Form::kBranch, target, word);
    if (bits(word, 29, 27) == 3) return load_literal(word, instruction, out);
    if (instruction.destination == kNoRegister) return;
    out.link(instruction.operation == Operation::kHighPart ? Form::kPage : Form::kAddress,
             static_cast<uint64_t>(instruction.immediate), instruction.destination);
  }

  // Signing the return address marks a function's entry too, but must happen only once.
  Bytes replacement_marker(const Instruction& marker) const override {
    const auto word = load<uint32_t>(marker.bytes);
    Bytes bytes;
    append(bytes, bits(word, 11, 8) == 4 ? word : kBtiC);
    return bytes;
  }

  void accept_indirect_branches(Assembler& out) const override { out.word(kBtiJc); }

 private:
  static void load_literal(uint32_t word, const Instruction& instruction, Assembler& out) {
    constexpr std::array<uint32_t, 3> kGeneral{0xb9400000, 0xf9400000, 0xb9800000};  // w, x, ldrsw
    constexpr std::array<uint32_t, 3> kVector{0xbd400000, 0xfd400000, 0x3dc00000};   // s, d, q
    const uint32_t kind = bits(word, 31, 30), rt = bits(word, 4, 0);
    if (bit(word, 26)) {
      out.word(push_pair(kX16, kX17));
      out.note_stack_depth(16);
      out.link(Form::kAddress, instruction.access, kX16);
      out.word(kVector[kind] | kX16 << 5 | rt);
      out.word(pop_pair(kX16, kX17));
      out.note_stack_depth(0);
    } else if (instruction.destination != kNoRegister) {  // a prefetch can go
      out.link(Form::kAddress, instruction.access, rt);
      out.word(kGeneral[kind] | rt << 5 | rt);
    }
  }
};

}  // namespace

const Encoder& encoder() {
  static const ArmEncoder instance;
  return instance;
}

}  // namespace rewritelab::isa::aarch64
