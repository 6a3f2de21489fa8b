#include "rewriters/call_policy/frame_layout.h"

#include <algorithm>

#include "isa/bits.h"

namespace rewritelab::rewriters {
namespace {

using isa::set_of;

constexpr int32_t kWord = 8;

int32_t joined(int32_t first, int32_t second) {
  if (first == second) return first;
  const bool foreign = first == FrameLayout::kForeign || second == FrameLayout::kForeign;
  return foreign ? FrameLayout::kForeign : FrameLayout::kVaries;
}

FrameLayout::Kept joined(FrameLayout::Kept first, FrameLayout::Kept second) {
  return {first.registers & second.registers,
          first.slot == second.slot ? first.slot : FrameLayout::kNoSlot};
}

int32_t shifted(int32_t height, std::optional<int64_t> distance) {
  if (!FrameLayout::is_known(height)) return height;
  if (!distance || !isa::fits_signed(*distance, 31) || !isa::fits_signed(height + *distance, 31)) {
    return FrameLayout::kVaries;
  }
  return static_cast<int32_t>(height + *distance);
}

bool is_popped(int32_t slot, const FrameLayout& layout) {
  return FrameLayout::is_known(layout.stack) && slot < layout.stack;
}

bool agree(FrameLayout::Kept first, FrameLayout::Kept second) {
  return first == second || joined(first, second) != FrameLayout::Kept{};
}

}  // namespace

FrameLayout FrameLayout::at_entry(const isa::Architecture& architecture) {
  const int32_t pushed = architecture.link_register == isa::kNoRegister ? -kWord : 0;
  return {.stack = pushed,
          .return_address = {set_of(architecture.link_register), pushed},
          .frame_pointer = {set_of(architecture.frame_pointer)}};
}

bool FrameLayout::merge(const FrameLayout& other) {
  const FrameLayout before = *this;
  stack = joined(stack, other.stack);
  frame = joined(frame, other.frame);
  return_address = joined(return_address, other.return_address);
  frame_pointer = joined(frame_pointer, other.frame_pointer);
  outermost |= other.outermost;
  past_syscall |= other.past_syscall;
  past_clone |= other.past_clone;
  return *this != before;
}

bool FrameLayout::is_like(const FrameLayout& other) const {
  if (outermost != other.outermost || !agree(return_address, other.return_address) ||
      !agree(frame_pointer, other.frame_pointer)) {
    return false;
  }
  return (is_known(stack) && stack == other.stack) || (is_known(frame) && frame == other.frame);
}

FrameStepper::FrameStepper(const Listing& listing, const FrameLayout& layout)
    : layout(layout),
      listing_(listing),
      architecture_(listing.architecture),
      spilling_(isa::spilling_of(architecture_)) {}

void FrameStepper::step(Index index) {
  const Flow flow = listing_[index].flow;
  if (flow == Flow::kSyscall) return cross_syscall();
  if (flow == Flow::kNext) return execute(listing_.decode(index));
  if (!isa::is_call(flow)) return;
  if (calls_helper(index)) return run_helper(index);
  are_constant_ = 0;
  layout.return_address.registers &= ~set_of(architecture_.link_register);
  for (FrameLayout::Kept* kept : {&layout.return_address, &layout.frame_pointer}) {
    if (is_popped(kept->slot, layout)) kept->slot = FrameLayout::kNoSlot;
  }
}

bool FrameStepper::calls_helper(Index index) const {
  return architecture_.link_register != isa::kNoRegister && isa::is_call(listing_[index].flow) &&
         listing_.decode(index).destination != architecture_.link_register;
}

void FrameStepper::run_helper(Index call) {
  constexpr int kLongest = 256;
  const Register link = listing_.decode(call).destination;
  const FrameLayout before = layout;
  Index index = listing_[call].target;
  for (int count = 0; index != kNoIndex && count < kLongest; ++count) {
    const Instruction instruction = listing_.decode(index);
    if (instruction.flow == Flow::kIndirectJump && instruction.source == link) return;
    if (instruction.flow != Flow::kNext && instruction.flow != Flow::kJump) break;
    execute(instruction);
    index = instruction.flow == Flow::kJump ? listing_[index].target : listing_.next(index);
  }
  // Those that are no straight run find thread-local storage or more stack, and change no frame.
  layout = before;
  are_constant_ = 0;
}

void FrameStepper::cross_syscall() {
  const auto number = constant(architecture_.syscall_number);
  const bool keeps_stack = constant(spilling_.second_syscall_argument) == 0;
  layout.past_syscall = true;
  layout.past_clone |= number == architecture_.syscalls.clone3 ||
                       (number == architecture_.syscalls.clone && !keeps_stack);
  are_constant_ = 0;
}

std::optional<int64_t> FrameStepper::constant(Register number) const {
  if ((are_constant_ & set_of(number)) == 0) return std::nullopt;
  return constants_[number];
}

std::optional<int64_t> FrameStepper::new_constant(const Instruction& instruction) const {
  if (instruction.pc_relative) return std::nullopt;
  if (instruction.operation == Operation::kConstant ||
      instruction.operation == Operation::kHighPart) {
    return instruction.immediate;
  }
  const auto source = constant(instruction.source);
  if (!source) return std::nullopt;
  if (const int shift = spilling_.left_shift ? spilling_.left_shift(instruction) : 0) {
    return static_cast<int64_t>(static_cast<uint64_t>(*source) << shift);
  }
  if (instruction.operation != Operation::kAddImmediate) return std::nullopt;
  return static_cast<int64_t>(static_cast<uint64_t>(*source) + instruction.immediate);
}

int32_t FrameStepper::height_of(Register number) const {
  if (number == architecture_.stack_pointer) return layout.stack;
  if (number == architecture_.frame_pointer) return layout.frame;
  return (are_heights_ & set_of(number)) != 0 ? heights_[number] : FrameLayout::kForeign;
}

int32_t FrameStepper::new_height(const Instruction& instruction) const {
  const int32_t source = height_of(instruction.source);
  const auto second = constant(instruction.second);
  switch (instruction.operation) {
    case Operation::kAddImmediate: return shifted(source, instruction.immediate);
    case Operation::kRoundDown: return shifted(source, std::nullopt);
    case Operation::kSubtract:
      return shifted(source, second && *second != INT64_MIN ? std::optional(-*second) : second);
    // Into any other register, the sum may be scaled.
    case Operation::kAdd:
      return shifted(source, instruction.destination == instruction.source ? second : std::nullopt);
    default: return FrameLayout::kForeign;
  }
}

void FrameStepper::overwrite(int64_t slot) {
  for (FrameLayout::Kept* kept : {&layout.return_address, &layout.frame_pointer}) {
    if (kept->slot == slot) kept->slot = FrameLayout::kNoSlot;
  }
}

void FrameStepper::move_words(const isa::Spill& spill, const FrameLayout& before) {
  // Other registers may have been changed by a callee, or without the decoder saying so.
  const int32_t base = spill.base == architecture_.stack_pointer   ? before.stack
                       : spill.base == architecture_.frame_pointer ? before.frame
                                                                   : FrameLayout::kForeign;
  if (!FrameLayout::is_known(base)) return;
  int64_t slot = int64_t{base} + spill.offset;
  for (const Register number : spill.registers) {
    if (number == isa::kNoRegister || slot >= 0 || slot < INT32_MIN) return;
    if (spill.kind == isa::Spill::kStore) overwrite(slot);
    for (const auto member : {&FrameLayout::return_address, &FrameLayout::frame_pointer}) {
      FrameLayout::Kept& kept = layout.*member;
      if (spill.kind == isa::Spill::kLoad) {
        if (slot == (before.*member).slot) kept.registers |= set_of(number);
      } else if ((kept.slot == FrameLayout::kNoSlot || is_popped(kept.slot, before)) &&
                 ((before.*member).registers & set_of(number)) != 0) {
        kept.slot = static_cast<int32_t>(slot);
      }
    }
    slot += kWord;
  }
}

void FrameStepper::execute(const Instruction& instruction) {
  const FrameLayout before = layout;
  const int32_t height = new_height(instruction);
  const auto after = [&](Register number, int32_t unwritten) {
    if ((instruction.writes & set_of(number)) == 0) return unwritten;
    return instruction.destination == number ? height : FrameLayout::kForeign;
  };
  layout.stack =
      after(architecture_.stack_pointer, shifted(layout.stack, instruction.stack_change));
  layout.frame = after(architecture_.frame_pointer, layout.frame);

  are_heights_ &= ~instruction.writes;
  if (height != FrameLayout::kForeign && instruction.destination != isa::kNoRegister) {
    are_heights_ |= set_of(instruction.destination);
    heights_[instruction.destination] = height;
  }

  const bool copies =
      instruction.operation == Operation::kAddImmediate && instruction.immediate == 0;
  for (FrameLayout::Kept* kept : {&layout.return_address, &layout.frame_pointer}) {
    const bool copied = copies && (kept->registers & set_of(instruction.source)) != 0;
    kept->registers &= ~instruction.writes;
    if (copied) kept->registers |= set_of(instruction.destination);
  }

  const auto value = new_constant(instruction);
  are_constant_ &= ~instruction.writes;
  if (value && instruction.destination != isa::kNoRegister) {
    are_constant_ |= set_of(instruction.destination);
    constants_[instruction.destination] = *value;
  }

  if (instruction.stack_change < 0) overwrite(layout.stack);
  if (const isa::Spill spill = spilling_.decode(instruction); spill.kind != isa::Spill::kNone) {
    move_words(spill, before);
  }
  if (layout.stack == before.stack || !FrameLayout::is_known(layout.stack)) return;
  for (FrameLayout::Kept* kept : {&layout.return_address, &layout.frame_pointer}) {
    if (kept->slot < layout.stack - spilling_.red_zone) kept->slot = FrameLayout::kNoSlot;
  }
}

}  // namespace rewritelab::rewriters
