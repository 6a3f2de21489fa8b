// x86_64 saves registers with `push`, and now and then with `mov`.
#include "isa/spills.h"

#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {
namespace {

Spill spill(const Instruction& instruction) {
  const uint8_t* at = instruction.bytes;
  const uint8_t rex = (*at & 0xf0) == 0x40 && instruction.size > 1 ? *at++ : 0;
  const uint8_t opcode = *at++;
  if ((opcode & 0xf0) == 0x50) {
    const Register number = (opcode & 7) | bit(rex, 0) << 3;
    if (opcode < 0x58) return {Spill::kStore, kRsp, -8, {number, kNoRegister}};
    return {Spill::kLoad, kRsp, 0, {number, kNoRegister}};
  }
  if (instruction.flow != Flow::kNext) return {};
  if (opcode == 0xc9) return {Spill::kLoad, kRbp, 0, {kRbp, kNoRegister}};  // leave
  // Only a wide `mov` is left, with no index and one of the first eight registers as its base.
  if ((opcode & 0xfd) != 0x89 || (rex & 0xb) != 8) return {};
  const uint8_t modrm = *at++, mode = modrm >> 6;
  const Register base = modrm & 7, number = bits(modrm, 5, 3) | bit(rex, 2) << 3;
  if (mode == 3 || (mode == 0 && base == kRbp) || (base == kRsp && *at++ != 0x24)) return {};
  const int32_t offset = mode == 0 ? 0 : mode == 1 ? load<int8_t>(at) : load<int32_t>(at);
  return {opcode == 0x89 ? Spill::kStore : Spill::kLoad, base, offset, {number, kNoRegister}};
}

}  // namespace

extern const Spilling kSpilling{.decode = spill,
                                .red_zone = 128,
                                .second_syscall_argument = 6,
                                .stack_pointer_column = 7,
                                .frame_pointer_column = 6};

}  // namespace rewritelab::isa::x86_64
