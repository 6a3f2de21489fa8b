// A block with a canary, put between a function's frame and its caller's; and what it takes to find
// and correct the instructions that reach across it.
#pragma once

#include <array>

#include "isa/architecture.h"

namespace rewritelab::isa {

// It keeps the stack aligned. Upward from the frame come the canary and then the return address.
constexpr int32_t kCanaryBlockSize = 16;

// What an Instruction leaves out about the addresses that it uses.
struct AddressUse {
  // It reaches memory at base + index + offset.
  Register base = kNoRegister, index = kNoRegister;
  int64_t offset = 0;
  int32_t size = 1;       // at least
  bool is_vague = false;  // it may add something else too
  bool stores = false;
  // The whole registers that it loads or stores there, where calls use a link register.
  std::array<Register, 2> words{kNoRegister, kNoRegister};

  RegisterSet reads = 0;         // all that it may use other than to reach memory
  bool compares = false;         // it only compares those
  bool scales = false;           // a sum or difference changes its second operand first
  int64_t addend = 0;            // a sum adds this as well
  bool signs = false;            // it signs or authenticates the return address
  bool signs_otherwise = false;  // with another key or modifier than the block's, or as it branches
};

struct Guard {
  uint64_t word;         // holds the canary's value
  uint64_t on_mismatch;  // must not return
  bool signs;            // the function signs its return address, so the block's must be signed too
};

struct FrameSlot {
  // Whether compilers keep nothing but a frame's address in the frame pointer's register.
  bool reserves_frame_pointer;
  // If this is stored at the very top of a frame, it forms one array with the stack arguments.
  Register adjoining_parameter;

  AddressUse (*address_use)(const Instruction& instruction);
  // The instruction, reaching memory just past the block. Empty if there is no such encoding.
  Bytes (*reach_across)(const Instruction& instruction);
  // Neither leaves the canary's value in a register.
  void (*push)(const Guard& guard, Temporaries free, Assembler& out);
  // Its last instruction releases the block.
  void (*check_and_pop)(const Guard& guard, Temporaries free, Assembler& out);
};

const FrameSlot& frame_slot_of(const Architecture& architecture);

}  // namespace rewritelab::isa
