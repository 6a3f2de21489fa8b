// Where a function keeps its return address and its caller's frame pointer at one instruction.
#pragma once

#include "isa/spills.h"
#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// Heights and slots count from the frame's top, which is the caller's stack pointer.
struct FrameLayout {
  static constexpr int32_t kVaries = INT32_MAX;       // by an amount that only the run knows
  static constexpr int32_t kForeign = INT32_MAX - 1;  // was set from something outside the frame
  static constexpr int32_t kNoSlot = 0;

  // A value that the function was entered with.
  struct Kept {
    isa::RegisterSet registers = 0;
    int32_t slot = kNoSlot;
    bool operator==(const Kept&) const = default;
  };

  int32_t stack = 0, frame = kForeign;
  Kept return_address, frame_pointer;
  bool outermost = false;     // nothing called this code
  bool past_syscall = false;  // so a return address that is gone now was a parent thread's
  bool past_clone = false;    // a new thread may run this on a stack of its own

  static FrameLayout at_entry(const isa::Architecture& architecture);
  static bool is_known(int32_t height) { return height < kForeign; }

  bool operator==(const FrameLayout&) const = default;
  // True if that changed anything.
  bool merge(const FrameLayout& other);
  // Whether one function could have both at one instruction.
  bool is_like(const FrameLayout& other) const;
};

// Takes a layout through a straight run of instructions.
class FrameStepper {
 public:
  FrameStepper(const Listing& listing, const FrameLayout& layout);

  void step(Index index);
  // Whether a callee builds its caller's frame, as those of gcc's -msave-restore do.
  bool calls_helper(Index index) const;

  FrameLayout layout;

 private:
  void execute(const Instruction& instruction);
  void run_helper(Index call);
  void cross_syscall();
  void move_words(const isa::Spill& spill, const FrameLayout& before);
  void overwrite(int64_t slot);
  int32_t height_of(Register number) const;
  int32_t new_height(const Instruction& instruction) const;
  std::optional<int64_t> constant(Register number) const;
  std::optional<int64_t> new_constant(const Instruction& instruction) const;

  const Listing& listing_;
  const isa::Architecture& architecture_;
  const isa::Spilling& spilling_;
  isa::RegisterSet are_constant_ = 0, are_heights_ = 0;
  int32_t heights_[32] = {};
  int64_t constants_[32] = {};
};

}  // namespace rewritelab::rewriters
