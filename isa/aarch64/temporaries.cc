// Which of x16 and x17 an aarch64 instruction needs and replaces. A missed need would break a
// program, and a false one only slows it.
#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

// The general registers that it may read. Where that is hard to tell, a field counts as one.
RegisterSet registers_read(uint32_t word, const Instruction& instruction) {
  const auto field = [&](int low) { return set_of(bits(word, low + 4, low)); };
  const RegisterSet rd = field(0), rn = field(5), ra = field(10), rm = field(16);
  const uint32_t group = bits(word, 28, 25);
  if (instruction.pc_relative) {
    return instruction.flow == Flow::kBranch && bits(word, 31, 24) != 0x54 ? rd : 0;
  }
  if (group >> 1 == 4) {
    switch (bits(word, 25, 23)) {
      case 5: return bits(word, 30, 29) == 3 ? rd : 0;        // movk
      case 6: return bits(word, 30, 29) == 1 ? rd | rn : rn;  // bfm
      case 7: return rn | rm;                                 // extr
      default: return rn;
    }
  }
  if (group >> 1 == 5) {
    if (bits(word, 31, 25) == 0x6b) return rn | rd;
    if (bits(word, 31, 22) != 0x354 || bit(word, 21)) return 0;
    // Some hints, such as autia1716, use both.
    const bool hint = bits(word, 20, 12) == 0x32;
    return !hint ? rd : bits(word, 11, 8) == 1 ? set_of(kX16) | set_of(kX17) : 0;
  }
  if ((group & 5) == 4) {
    const RegisterSet data = bit(word, 26) || bit(word, 22) ? 0 : rd;
    if (bits(word, 29, 27) == 5) return rn | data | (data != 0 ? ra : 0);
    if (bits(word, 29, 27) == 7 && (bit(word, 24) || !bit(word, 21))) {
      return rn | (bit(word, 23) ? 0 : data);
    }
    if (bits(word, 29, 27) == 7 && bits(word, 11, 10) == 2)
      return rn | rm | (bit(word, 23) ? 0 : data);
    // Atomic operations may work on the registers that follow, up to eight.
    return bit(word, 26) ? rn | rm : rn | ra | rm * 3 | rd * 0xff;
  }
  if ((group & 7) == 5) {
    if (bits(word, 30, 21) == 0x2d6) return bit(word, 16) ? rn | rd : rn;  // one source
    return rn | rm | (bits(word, 28, 24) == 0x1b ? ra : 0);
  }
  if ((group & 7) == 7) {
    const bool converts =
        (word & 0x5f000000) == 0x1e000000 && (!bit(word, 21) || !bits(word, 15, 10));
    return converts || (word & 0x9fe08400) == 0x0e000400 ? rn : 0;  // or dup, ins
  }
  return instruction.flow == Flow::kNext ? rn | rm : 0;
}

}  // namespace

void find_temporaries(uint32_t word, Instruction& out) {
  out.needs = registers_read(word, out) >> kX16 & kBothTemporaries;
  out.replaces = out.writes >> kX16 & kBothTemporaries;
}

}  // namespace rewritelab::isa::aarch64
