// aarch64 saves registers singly or in pairs, and may move the base before or after the access.
#include "isa/spills.h"

#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

Spill spill(const Instruction& instruction) {
  if (instruction.flow != Flow::kNext) return {};
  const auto word = load<uint32_t>(instruction.bytes);
  Spill out{bit(word, 22) ? Spill::kLoad : Spill::kStore, static_cast<Register>(bits(word, 9, 5))};
  out.registers[0] = bits(word, 4, 0);
  if ((word & 0xfe000000) == 0xa8000000) {
    out.registers[1] = bits(word, 14, 10);
    const bool moves_afterward = bits(word, 24, 23) == 1;
    if (!moves_afterward) out.offset = static_cast<int32_t>(sign_extend(bits(word, 21, 15), 7) * 8);
  } else if ((word & 0xff800000) == 0xf9000000) {
    out.offset = static_cast<int32_t>(bits(word, 21, 10) * 8);
  } else if ((word & 0xffa00000) == 0xf8000000) {
    const bool moves_afterward = bits(word, 11, 10) == 1;
    if (!moves_afterward) out.offset = static_cast<int32_t>(sign_extend(bits(word, 20, 12), 9));
  } else {
    return {};
  }
  return out;
}

}  // namespace

extern const Spilling kSpilling{.decode = spill,
                                .red_zone = 0,
                                .second_syscall_argument = 1,
                                .stack_pointer_column = kSp,
                                .frame_pointer_column = kFp};

}  // namespace rewritelab::isa::aarch64
