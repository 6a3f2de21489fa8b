// aarch64 for the rewriter.
//
// Every instruction is 4 bytes and `b` reaches 128 MiB, so any instruction can give way to a jump.
// That is as well, because jump tables hold scaled bytes that cannot be told from other data.
// Compilers keep values in x16 and x17 too, so inserted code spills; there is no red zone.
#pragma once

#include <elf.h>

#include "isa/architecture.h"
#include "isa/data_flow.h"

namespace rewritelab::isa::aarch64 {

constexpr Register kX8 = 8, kX16 = 16, kX17 = 17, kFp = 29, kLr = 30, kSp = 31;

constexpr Temporaries kBothTemporaries = 3;  // x16 and x17

// The operand of a branch link is the branch itself, with any distance.
constexpr uint32_t if_zero(Register number) { return 0xb4000000 | number; }

constexpr uint32_t push_pair(Register first, Register second) {
  return 0xa9bf03e0 | second << 10 | first;
}
constexpr uint32_t pop_pair(Register first, Register second) {
  return 0xa8c103e0 | second << 10 | first;
}
constexpr uint32_t add_immediate(Register to, Register from, uint32_t value) {
  return 0x91000000 | value << 10 | from << 5 | to;
}

void find_temporaries(uint32_t word, Instruction& out);
Instruction decode(ByteView bytes, uint64_t address);
const Encoder& encoder();
const Hooks& hooks();
const DataFlow& data_flow();

inline bool reads_counter(ByteView bytes) {
  constexpr uint32_t kCntvct = 0xd53be040, kCntvctss = 0xd53be0c0;
  const uint32_t word = load<uint32_t>(bytes.data()) & ~31U;
  return word == kCntvct || word == kCntvctss;
}

inline Architecture describe() {
  return {.name = "aarch64",
          .elf_machine = EM_AARCH64,
          .largest_page_size = 65536,
          .reach = uint64_t{1} << 27,
          .stack_pointer = kSp,
          .frame_pointer = kFp,
          .link_register = kLr,
          .syscall_number = kX8,
          .scratch_registers = 0,
          .call_scratch = kNoRegister,
          .alignment = 4,
          .jump_fits_anywhere = true,
          .calls_stay = true,
          .markers_enforced = true,
          .trap_byte = 0,
          .syscalls = {134, 135, 139, 93, 94, 215, 220, 435},
          .relocations = {R_AARCH64_RELATIVE, R_AARCH64_IRELATIVE, R_AARCH64_JUMP_SLOT,
                          R_AARCH64_ABS64},
          .decode = decode,
          .reads_counter = reads_counter,
          .encoder = encoder(),
          .hooks = hooks()};
}

}  // namespace rewritelab::isa::aarch64
