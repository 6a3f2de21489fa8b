#include "rewriters/analysis/liveness.h"

namespace rewritelab::rewriters {
namespace {

constexpr int kBudget = 48;  // instructions looked at, over all paths

isa::RegisterSet dead_among(const Listing& listing, Index index, isa::RegisterSet open, int& budget,
                            bool one_suffices) {
  isa::RegisterSet dead = 0;
  while (index != kNoIndex && open != 0 && budget-- > 0 && !(one_suffices && dead != 0)) {
    const Slot& slot = listing[index];
    const Instruction instruction = listing.decode(index);
    open &= ~instruction.reads;
    dead |= open & instruction.writes;
    open &= ~instruction.writes;
    if (slot.flow == Flow::kBranch) {
      int share = budget / 2;
      budget -= share;
      open = dead_among(listing, slot.target, open, share, false);
    }
    if (slot.flow == Flow::kJump || slot.flow == Flow::kCall) {
      index = slot.target;
    } else if (slot.falls_through() && !slot.may_not_return()) {
      index = listing.next(index);
    } else {
      break;
    }
  }
  return dead;
}

}  // namespace

Register dead_register(const Listing& listing, Index index) {
  int budget = kBudget;
  const isa::RegisterSet dead =
      dead_among(listing, index, listing.architecture.scratch_registers, budget, true);
  return dead == 0 ? isa::kNoRegister : std::bit_width(dead) - 1;
}

}  // namespace rewritelab::rewriters
