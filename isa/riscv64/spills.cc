// riscv64 saves registers with `sd`, which has two compressed forms, as `ld` has.
#include "isa/spills.h"

#include "isa/riscv64/architecture.h"

namespace rewritelab::isa::riscv64 {
namespace {

Spill one(Spill::Kind kind, Register base, int64_t offset, Register number) {
  return {kind, base, static_cast<int32_t>(offset), {number, kNoRegister}};
}

Spill spill(const Instruction& instruction) {
  if (instruction.flow != Flow::kNext) return {};
  if (instruction.size == 4) {
    const auto word = load<uint32_t>(instruction.bytes);
    const Register base = bits(word, 19, 15);
    switch (word & 0x707f) {
      case 0x3003: return one(Spill::kLoad, base, instruction.immediate, bits(word, 11, 7));
      case 0x3023: return one(Spill::kStore, base, instruction.immediate, bits(word, 24, 20));
      default: return {};
    }
  }
  const uint32_t half = load<uint16_t>(instruction.bytes);
  const Register low = 8 + bits(half, 4, 2), high = 8 + bits(half, 9, 7);
  switch (half & 0xe003) {
    case 0x6000: return one(Spill::kLoad, high, instruction.immediate, low);
    case 0xe000: return one(Spill::kStore, high, instruction.immediate, low);
    case 0x6002:
      return one(Spill::kLoad, kSp,
                 bit(half, 12) << 5 | bits(half, 6, 5) << 3 | bits(half, 4, 2) << 6,
                 bits(half, 11, 7));
    case 0xe002:
      return one(Spill::kStore, kSp, bits(half, 12, 10) << 3 | bits(half, 9, 7) << 6,
                 bits(half, 6, 2));
    default: return {};
  }
}

// libgcc's helpers for -msave-restore do so.
int left_shift(const Instruction& instruction) {
  if (instruction.size == 4) {
    const auto word = load<uint32_t>(instruction.bytes);
    return (word & 0xfc00707f) == 0x1013 ? static_cast<int>(bits(word, 25, 20)) : 0;
  }
  const uint32_t half = load<uint16_t>(instruction.bytes);
  return (half & 0xe003) == 2 ? static_cast<int>(bit(half, 12) << 5 | bits(half, 6, 2)) : 0;
}

}  // namespace

extern const Spilling kSpilling{.decode = spill,
                                .left_shift = left_shift,
                                .red_zone = 0,
                                .second_syscall_argument = kA0 + 1,
                                .stack_pointer_column = kSp,
                                .frame_pointer_column = kS0};

}  // namespace rewritelab::isa::riscv64
