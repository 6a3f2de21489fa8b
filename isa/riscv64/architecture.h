// riscv64 (RV64GC) for the rewriter.
//
// A plain jump reaches only 1 MiB. A longer one takes 8 bytes and a register, and none is reserved
// for that: gp is in use by any code left in place. So a far jump goes through a register that is
// provably dead at its target, or else spills t1 for a pad at the target to restore. Calls move
// with their function and set the link register by hand, which frees their bytes for such jumps.
#pragma once

#include <elf.h>

#include "isa/architecture.h"
#include "isa/bits.h"
#include "isa/data_flow.h"

namespace rewritelab::isa::riscv64 {

constexpr uint32_t kIndirectRelative = 58;  // R_RISCV_IRELATIVE, which older headers lack
constexpr Register kZero = 0, kRa = 1, kSp = 2, kGp = 3, kTp = 4, kT0 = 5, kT1 = 6, kT2 = 7;
constexpr Register kS0 = 8, kA0 = 10, kA7 = 17, kT5 = 30, kT6 = 31;

constexpr Temporaries kBothTemporaries = 3;  // t5 and t6, which compilers use last

// The operand of a branch link is the uncompressed branch with a distance of zero.
constexpr uint32_t condition(uint32_t kind, Register first, Register second) {
  return second << 20 | first << 15 | kind << 12 | 0x63;
}
constexpr uint32_t if_equal(Register first, Register second) { return condition(0, first, second); }

constexpr uint32_t i_type(uint32_t opcode, uint32_t kind, Register to, Register from, int value) {
  return bits(value, 11, 0) << 20 | from << 15 | kind << 12 | to << 7 | opcode;
}
constexpr uint32_t addi(Register to, Register from, int value) {
  return i_type(0x13, 0, to, from, value);
}
constexpr uint32_t ld(Register to, Register base, int offset) {
  return i_type(0x03, 3, to, base, offset);
}
constexpr uint32_t sd(Register from, Register base, int offset) {
  return bits(offset, 11, 5) << 25 | from << 20 | base << 15 | 3 << 12 | bits(offset, 4, 0) << 7 |
         0x23;
}

void find_temporaries(Instruction& out);
Instruction decode(ByteView bytes, uint64_t address);
const Encoder& encoder();
const Hooks& hooks();
const DataFlow& data_flow();

inline bool reads_counter(ByteView bytes) {
  constexpr uint32_t kRdcycle = 0xc0002073;  // rdtime and rdinstret follow it
  const uint32_t word = bytes.size() < 4 ? 0 : load<uint32_t>(bytes.data());
  return (word & 0xffcff07f) == kRdcycle && bits(word, 21, 20) != 3;
}

inline Architecture describe() {
  return {.name = "riscv64",
          .elf_machine = EM_RISCV,
          .largest_page_size = 4096,
          .reach = (uint64_t{1} << 31) - 4096,
          .stack_pointer = kSp,
          .frame_pointer = kS0,
          .link_register = kRa,
          .syscall_number = kA7,
          .scratch_registers = ~(set_of(kZero) | set_of(kSp) | set_of(kGp) | set_of(kTp)),
          .call_scratch = kT1,
          .alignment = 2,
          .jump_fits_anywhere = false,
          .calls_stay = false,
          .markers_enforced = false,
          .trap_byte = 0,
          .syscalls = {134, 135, 139, 93, 94, 215, 220, 435},
          .relocations = {R_RISCV_RELATIVE, kIndirectRelative, R_RISCV_JUMP_SLOT, R_RISCV_64},
          .decode = decode,
          .reads_counter = reads_counter,
          .encoder = encoder(),
          .hooks = hooks()};
}

}  // namespace rewritelab::isa::riscv64
