// x86_64 for the rewriter.
//
// Instructions are 1 to 15 bytes and a jump needs 5, so the room at an address that must keep
// working is often short. No register is free, flags can be live anywhere, and leaf functions keep
// data in the 128 bytes below the stack pointer. Calls stay where they are: pushing a return
// address by hand makes the processor mispredict every return.
#pragma once

#include <elf.h>

#include "isa/architecture.h"
#include "isa/bits.h"
#include "isa/data_flow.h"

namespace rewritelab::isa::x86_64 {

constexpr Register kRax = 0, kRcx = 1, kRsp = 4, kRbp = 5, kR11 = 11;

// The temporaries. Some instructions set only the carry, and some all the flags but the carry.
constexpr Temporaries kSpareRegister = 1, kCarry = 2, kOtherFlags = 4;  // r11 first
constexpr Temporaries kFlags = kCarry | kOtherFlags;

constexpr uint32_t kIfNotEqual = 5;
// Conditions of a branch link, after the sixteen of `jcc`: loopne, loope, loop, jrcxz.
constexpr uint32_t kLoopConditions = 16;
constexpr uint32_t kIfRcxZero = kLoopConditions + 3;

// The parts of one encoding.
struct Fields {
  size_t size = 0;
  int map = 0;  // 0 for one-byte opcodes, 1 for 0F, 2 for 0F38, 3 for 0F3A, and so on
  uint8_t opcode = 0;
  uint8_t rex = 0;
  bool vector = false, short_operand = false, short_address = false, repeat = false;
  bool segment = false;

  bool has_modrm = false, memory = false, rip_relative = false;
  uint8_t extension = 0;  // the `reg` field where it is part of the opcode
  Register reg = kNoRegister, rm = kNoRegister, base = kNoRegister, index = kNoRegister;
  Register third = kNoRegister;  // the operand that a vector prefix names
  int64_t displacement = 0, immediate = 0;
  uint8_t displacement_offset = 0, immediate_size = 0;

  bool wide() const { return (rex & 8) != 0; }
  Register in_opcode() const { return (opcode & 7) | bit(rex, 0) << 3; }
};

inline bool is_among(uint8_t opcode, std::string_view opcodes) {
  return opcodes.find(static_cast<char>(opcode)) != std::string_view::npos;
}

// Of an instruction that `decode` has taken.
Fields fields_of(ByteView bytes);
// False if its register operands are surely vector registers.
bool has_general_operands(const Fields& f);
void find_temporaries(const Fields& fields, Instruction& instruction);
Instruction decode(ByteView bytes, uint64_t address);
// A quick way through the commonest instructions, for those who only follow branches. It reads up
// to 15 bytes, and gives a size of 0 where it takes `decode`.
struct Skimmed {
  uint8_t size = 0;
  Flow flow = Flow::kNext;
  bool pc_relative = false;
  int32_t distance = 0;  // from its end to the address that it names
};
Skimmed skim(const uint8_t* bytes);
const Encoder& encoder();
const Hooks& hooks();
const DataFlow& data_flow();

inline bool reads_counter(ByteView bytes) {
  constexpr uint16_t kRdtsc = 0x310f, kGroupOfRdtscp = 0x010f;
  const uint16_t opcode = bytes.size() < 2 ? 0 : load<uint16_t>(bytes.data());
  return opcode == kRdtsc || (opcode == kGroupOfRdtscp && bytes.back() == 0xf9);
}

inline Architecture describe() {
  return {.name = "x86_64",
          .elf_machine = EM_X86_64,
          .largest_page_size = 4096,
          .reach = uint64_t{1} << 31,
          .stack_pointer = kRsp,
          .frame_pointer = kRbp,
          .link_register = kNoRegister,
          .syscall_number = kRax,
          .scratch_registers = 0,
          .call_scratch = kNoRegister,
          .alignment = 1,
          .jump_fits_anywhere = false,
          .calls_stay = true,
          .markers_enforced = false,
          .trap_byte = 0xcc,
          .syscalls = {13, 14, 15, 60, 231, 11, 56, 435},
          .relocations = {R_X86_64_RELATIVE, R_X86_64_IRELATIVE, R_X86_64_JUMP_SLOT, R_X86_64_64},
          .decode = decode,
          .reads_counter = reads_counter,
          .encoder = encoder(),
          .hooks = hooks()};
}

}  // namespace rewritelab::isa::x86_64
