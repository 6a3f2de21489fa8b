#include "rewriters/call_policy/propagation.h"

#include <algorithm>
#include <set>

namespace rewritelab::rewriters {
namespace {

class Propagation {
 public:
  Propagation(const Listing& listing, const Routines& routines, const Routine& routine,
              Choices& choices)
      : listing_(listing), routine_(routine), unknown_(listing, choices) {
    const isa::DataFlow& flow = isa::data_flow_of(listing.architecture.elf_machine);
    for (Index index = routine.begin; index < routine.end; ++index) {
      const Instruction instruction = listing.decode(index);
      code_.emplace_back(instruction, flow.movement(instruction));
    }
    find_blocks(routines);
    const auto calls_kernel = [](const auto& each) { return each.first.flow == Flow::kSyscall; };
    enter(0, Values::at_entry(listing, choices, std::ranges::any_of(code_, calls_kernel)));
    for (size_t number = 0; number < blocks_.size(); ++number) {
      const Index begin = blocks_[number].begin;
      if (number == 0 ? listing[begin].has(kLabel) : is_entered_unseen(routines, begin)) {
        enter(number, unknown_);
      }
    }
    settle();
    // What no branch leads to may be the case of a switch. Padding is none.
    for (size_t number = 0; number < blocks_.size(); ++number) {
      if (blocks_[number].values || is_padding(blocks_[number])) continue;
      enter(number, unknown_);
      settle();
    }
  }

  void visit_all(const std::function<void(const Step&)>& visit) const {
    for (const Block& block : blocks_) {
      if (!block.values) continue;
      Values before = *block.values, after = before;
      for (Index index = block.begin; index < block.end; ++index) {
        const auto& [instruction, movement] = code_[index - routine_.begin];
        after.step(instruction, movement);
        visit({index, instruction, movement, before, after});
        before = after;
      }
    }
  }

 private:
  struct Block {
    Index begin, end;
    std::optional<Values> values;
  };

  bool is_entered_unseen(const Routines& routines, Index index) const {
    return listing_[index].has(kAddressTaken | kLabel | kLandingPad) ||
           routines.is_side_entry(index);
  }

  bool is_padding(const Block& block) const {
    return listing_.skip_padding(block.begin) >= block.end;
  }

  void find_blocks(const Routines& routines) {
    std::vector<bool> starts(routine_.end - routine_.begin + 1);
    starts[0] = true;
    for (Index index = routine_.begin; index < routine_.end; ++index) {
      const Slot& slot = listing_[index];
      if (slot.flow != Flow::kCall && routine_.holds(slot.target)) {
        starts[slot.target - routine_.begin] = true;
      }
      if (is_entered_unseen(routines, index)) starts[index - routine_.begin] = true;
      if (slot.flow == Flow::kBranch || !goes_on(slot)) starts[index - routine_.begin + 1] = true;
    }
    for (Index index = routine_.begin; index < routine_.end; ++index) {
      if (starts[index - routine_.begin]) blocks_.push_back({index, index, {}});
      blocks_.back().end = index + 1;
    }
  }

  static bool goes_on(const Slot& slot) { return slot.falls_through() && !slot.has(kDeadEnd); }

  size_t block_at(Index index) const {
    return std::ranges::lower_bound(blocks_, index, {}, &Block::begin) - blocks_.begin();
  }

  void enter(size_t number, const Values& values) {
    std::optional<Values>& known = blocks_[number].values;
    if (known && !known->merge(values)) return;
    if (!known) known = values;
    if (at_dispatch_ && number != 0) known->merge(*at_dispatch_, true);
    pending_.insert(number);
  }

  // A case may be no more than a jump to where the others meet, with what was set before the
  // switch.
  void dispatch(const Values& values) {
    if (at_dispatch_ && !at_dispatch_->merge(values)) return;
    if (!at_dispatch_) at_dispatch_ = values;
    for (size_t number = 1; number < blocks_.size(); ++number) {
      std::optional<Values>& known = blocks_[number].values;
      if (known && known->merge(values, true)) pending_.insert(number);
    }
  }

  void settle() {
    while (!pending_.empty()) {
      const size_t number = pending_.extract(pending_.begin()).value();
      const Block& block = blocks_[number];
      Values values = block.values.value_or(unknown_);
      for (Index index = block.begin; index < block.end; ++index) {
        const auto& [instruction, movement] = code_[index - routine_.begin];
        values.step(instruction, movement);
      }
      const Slot& last = listing_[block.end - 1];
      if (last.flow != Flow::kCall && routine_.holds(last.target)) {
        enter(block_at(last.target), values);
      }
      if (goes_on(last) && number + 1 < blocks_.size()) enter(number + 1, values);
      if (last.flow == Flow::kIndirectJump && routine_.is_open) dispatch(values);
    }
  }

  const Listing& listing_;
  const Routine& routine_;
  Values unknown_;
  std::vector<std::pair<Instruction, isa::Movement>> code_;
  std::vector<Block> blocks_;
  std::set<size_t> pending_;
  std::optional<Values> at_dispatch_;
};

}  // namespace

void propagate_values(const Listing& listing, const Routines& routines, const Routine& routine,
                      Choices& choices, const std::function<void(const Step&)>& visit) {
  Propagation(listing, routines, routine, choices).visit_all(visit);
}

}  // namespace rewritelab::rewriters
