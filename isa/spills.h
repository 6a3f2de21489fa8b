// What it takes to follow a register to the stack and back, and to name it in unwind tables.
#pragma once

#include <array>

#include "isa/architecture.h"

namespace rewritelab::isa {

// A load or store of whole general registers, at a fixed distance from a register.
struct Spill {
  enum Kind : uint8_t { kNone, kStore, kLoad };

  Kind kind = kNone;
  Register base = kNoRegister;
  int32_t offset = 0;  // from what `base` holds before the instruction
  std::array<Register, 2> registers{kNoRegister, kNoRegister};  // one to a word
};

struct Spilling {
  Spill (*decode)(const Instruction& instruction);
  // By how many bits it shifts its source left, or 0. Null where no frame's size is made that way.
  int (*left_shift)(const Instruction& instruction) = nullptr;
  int32_t red_zone;  // the bytes below the stack pointer that signals leave alone
  Register second_syscall_argument;
  uint8_t stack_pointer_column, frame_pointer_column;  // DWARF's numbers for them
};

const Spilling& spilling_of(const Architecture& architecture);

}  // namespace rewritelab::isa
