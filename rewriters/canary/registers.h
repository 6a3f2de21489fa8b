// What each register holds at one instruction, as far as it points into the stack.
//
// Offsets count from the stack pointer that the function was entered with. Below zero is its own
// frame, which moves as a whole, so a pointer into that may be forgotten. From zero up is the
// caller's, so such a pointer never is.
#pragma once

#include "isa/data_flow.h"
#include "isa/frame_slot.h"

namespace rewritelab::rewriters::canary {

struct Value {
  enum Kind : uint8_t {
    kOther,
    kConstant,
    kReturnAddress,
    kCallersFrame,  // what the frame pointer held at the entry
    kExact,         // in the stack, at `number`
    kIndexed,       // the same, plus something unknown
    kLost,          // perhaps in the caller's frame
  };
  Kind kind = kOther;
  int32_t number = 0;

  bool operator==(const Value&) const = default;
  bool is_in_stack() const { return kind == kExact || kind == kIndexed; }
  bool may_be_above() const { return kind == kLost || (is_in_stack() && number >= 0); }
};

// An instruction, and all that is known about it by itself.
struct Step {
  isa::Instruction instruction;
  isa::AddressUse use;
  isa::Movement movement;
};

struct Registers {
  static constexpr int32_t kNotSaved = INT32_MAX;

  std::array<Value, 32> values;
  int32_t return_slot = kNotSaved;  // where the link register was saved
  bool had_frame = false;           // on every path

  bool operator==(const Registers&) const = default;
  Value operator[](isa::Register number) const { return number < 32 ? values[number] : Value{}; }
};

class Evaluator {
 public:
  explicit Evaluator(const isa::Architecture& architecture);

  Step step(const isa::Instruction& instruction) const;
  Registers at_entry() const;
  Registers after(const Registers& before, const Step& step) const;
  Registers joined(const Registers& first, const Registers& second) const;

  // The address at which it reaches memory.
  static Value address(const Registers& before, const Step& step);
  // The registers whose values it puts to a use that is not followed.
  isa::RegisterSet escaping(const Registers& before, const Step& step) const;
  bool has_frame_pointer(const Registers& registers) const;

  const isa::Architecture& architecture;
  const isa::FrameSlot& slot;

 private:
  const isa::DataFlow& flow_;
};

}  // namespace rewritelab::rewriters::canary
