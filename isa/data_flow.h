// How values move through registers and the stack, for analyses that must never be wrong about one.
//
// An Instruction leaves out implicit results and the width of an operation. A Movement errs the
// other way: what it does not spell out, it lists as clobbered.
#pragma once

#include <array>

#include "isa/instruction.h"

namespace rewritelab::isa {

struct Movement {
  enum class Kind : uint8_t {
    kOther,
    kConstant,  // to = immediate
    kAddress,   // the same, plus the load bias
    kAdd,       // to = from + immediate
    kSum,       // to = from + other
    kInsert,    // the 16 bits of `to` from bit `offset` on = immediate
    kChoice,    // to = from or other
    kLoad,      // to = the word at base + offset
    kStore,     // the word at base + offset = from
  };
  // The last two work on 32 bits.
  enum class Width : uint8_t { kFull, kZeroExtended, kSignExtended };

  Kind kind = Kind::kOther;
  Width width = Width::kFull;
  // As a source, kNoRegister stands for `immediate`.
  Register to = kNoRegister, from = kNoRegister, other = kNoRegister, base = kNoRegister;
  int64_t immediate = 0;
  int64_t offset = 0;        // from the base as it is before the instruction
  RegisterSet clobbers = 0;  // all that it may write; the stack pointer's `stack_change` aside
  bool stores = false;       // may write memory
};

struct DataFlow {
  // Those that are kNoRegister lie on the stack, in order, above the return address.
  std::array<Register, 8> parameters;
  std::array<Register, 6> syscall_arguments;
  RegisterSet preserved;  // across a call
  Movement (*movement)(const Instruction& instruction);
};

const DataFlow& data_flow_of(uint16_t elf_machine);

}  // namespace rewritelab::isa
