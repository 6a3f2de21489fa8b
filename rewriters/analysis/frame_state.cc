#include "rewriters/analysis/frame_state.h"

#include "isa/bits.h"

namespace rewritelab::rewriters {
namespace {

using Certainty = Height::Certainty;

constexpr Height kUncertain{Certainty::kUncertain}, kForeign{Certainty::kForeign};

Height joined(Height first, Height second) {
  if (first.contradicts(second)) return kUncertain;
  return first.certainty >= second.certainty ? first : second;
}

Height blurred(Height height) { return height.is_known() ? kUncertain : height; }

Height shifted(Height height, int64_t distance) {
  if (!height.is_known()) return height;
  if (!isa::fits_signed(distance, 31) || !isa::fits_signed(height.offset + distance, 31)) {
    return kUncertain;
  }
  return {Certainty::kKnown, static_cast<int32_t>(height.offset + distance)};
}

// The height of what the instruction writes to its destination.
Height result(const FrameState& state, const Listing& listing, Index index,
              const Instruction& instruction) {
  const isa::Architecture& architecture = listing.architecture;
  const auto height_of = [&](Register number) {
    return number == architecture.stack_pointer   ? state.stack
           : number == architecture.frame_pointer ? state.frame
                                                  : kForeign;
  };
  const Height source = height_of(instruction.source);
  if (source == kForeign) return kForeign;
  switch (instruction.operation) {
    case Operation::kAddImmediate: return shifted(source, instruction.immediate);
    case Operation::kRoundDown: return blurred(source);
    case Operation::kSubtract: {
      const auto size = listing.constant_before(index, instruction.second);
      return size && isa::fits_signed(*size, 32) ? shifted(source, -*size) : blurred(source);
    }
    case Operation::kAdd: {
      if (const auto size = listing.constant_before(index, instruction.second)) {
        return shifted(source, *size);
      }
      // With the frame gone, this is how the unwinder drops the frames up to a handler.
      return source.may_be_zero() && state.exposed ? kForeign : blurred(source);
    }
    default: return kForeign;
  }
}

FrameState after_change(const FrameState& state, const Listing& listing, Index index) {
  const isa::Architecture& architecture = listing.architecture;
  const Instruction instruction = listing.decode(index);
  const auto writes = [&](Register number) {
    return (instruction.writes & isa::set_of(number)) != 0;
  };
  const auto new_height = [&](Register number) {
    return instruction.destination == number ? result(state, listing, index, instruction)
                                             : kForeign;
  };

  FrameState next = state;
  next.stack = writes(architecture.stack_pointer) ? new_height(architecture.stack_pointer)
                                                  : shifted(state.stack, instruction.stack_change);
  if (writes(architecture.stack_pointer) && state.stack != kForeign) {
    next.realigned |= instruction.operation == Operation::kRoundDown && next.stack != kForeign;
    // With a frame pointer there is no need for such a copy, so then it may be a switch.
    if (state.realigned && next.stack == kForeign && !state.frame.is_known())
      next.stack = kUncertain;
  }
  if (writes(architecture.frame_pointer)) next.frame = new_height(architecture.frame_pointer);
  if (next.stack.is_known() && next.stack.offset > 0) next.stack = kForeign;
  if (writes(architecture.link_register)) {
    next.overwritten = instruction.operation != Operation::kLoad;
    next.exposed |= !next.overwritten;
    // A callee entered with our own stack pointer is mistaken for us.
    next.unseen |= isa::is_call(instruction.flow) && state.stack.is_zero();
  }
  return next;
}

}  // namespace

bool FrameState::merge(const FrameState& other) {
  const FrameState before = *this;
  stack = joined(stack, other.stack);
  frame = joined(frame, other.frame);
  exposed |= other.exposed;
  overwritten |= other.overwritten;
  had_frame |= other.had_frame;
  realigned |= other.realigned;
  unseen |= other.unseen;
  return *this != before;
}

FrameState FrameState::after(const Listing& listing, Index index) const {
  const Slot& slot = listing[index];
  FrameState next = slot.changes_frame ? after_change(*this, listing, index) : *this;
  if (listing.architecture.link_register == isa::kNoRegister) {
    // A loop gives signal handlers and other threads time to write.
    const bool loops = slot.flow == Flow::kBranch && slot.target <= index;
    next.exposed |= slot.stores || slot.may_not_return() || slot.flow == Flow::kSyscall || loops;
  } else if (isa::is_call(slot.flow) && !slot.changes_frame) {
    next.stack = blurred(stack);  // a helper with a link register of its own may build the frame
  }
  next.had_frame |= !next.stack.is_zero();
  return next;
}

}  // namespace rewritelab::rewriters
