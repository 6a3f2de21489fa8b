#include "rewriters/call_policy/frame_following.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

namespace rewritelab::rewriters {
namespace {

constexpr unsigned kWaysIn =
    kBranchTarget | kCalled | kAddressTaken | kLabel | kLandingPad | kStart;

class Follower {
 public:
  Follower(const Module& module, std::span<const Index> places)
      : module_(module),
        listing_(module.listing),
        entry_(FrameLayout::at_entry(listing_.architecture)),
        places_(places),
        found_(places.size()),
        block_at_(listing_.size(), kNoIndex),
        dispatches_(module.functions.size()) {}

  std::vector<std::optional<FrameLayout>> run() {
    find_blocks();
    const Index start = listing_.find(listing_.elf.header().e_entry);
    for (Block& block : blocks_) block.is_entry = is_entry(block.begin);
    for (const Block& block : blocks_) {
      if (!block.is_entry) continue;
      FrameLayout layout = entry_;
      layout.outermost = block.begin == start;
      merge(block.begin, layout);
      settle();
    }
    constexpr int kMostPasses = 64;
    for (int pass = 0; pass < kMostPasses; ++pass) {
      const auto enters = [&](Effort effort) { return try_blocks(effort); };
      if (std::ranges::none_of(kEfforts, enters)) break;
    }
    return std::move(found_);
  }

 private:
  // A straight run that is entered only at its start.
  struct Block {
    Index begin;
    bool is_entry = false, pending = false;
    std::optional<FrameLayout> layout;
    std::optional<FrameLayout> after_call;  // if the call before it returns
  };
  // Each is made only once those before it find nothing more.
  enum class Effort : uint8_t { kProven, kFunctions, kPlausible, kDesperate };
  static constexpr std::array kEfforts{Effort::kProven, Effort::kFunctions, Effort::kPlausible,
                                       Effort::kDesperate};
  enum class Fit : uint8_t { kWrong, kOpen, kRight };

  void find_blocks() {
    for (Index index = 0; index < listing_.size(); ++index) {
      const Slot& slot = listing_[index];
      if (slot.target != kNoIndex && slot.has(kReached)) block_at_[slot.target] = 0;
      if (slot.flow == Flow::kIndirectJump && slot.has(kReached)) indirect_jumps_.push_back(index);
      if (slot.has(kWaysIn)) block_at_[index] = 0;
      if (slot.falls_through() && !slot.has(kDeadEnd) && slot.flow != Flow::kTrap) continue;
      const Index orphan = listing_.skip_padding(listing_.next(index));
      if (orphan != kNoIndex) block_at_[orphan] = 0;
    }
    for (Index index = 0; index < listing_.size(); ++index) {
      if (block_at_[index] == kNoIndex) continue;
      block_at_[index] = blocks_.size();
      blocks_.push_back({index});
    }
  }

  // A branch that can never be taken may point past its function's end, at the next function.
  bool is_entry(Index index) {
    const Slot& slot = listing_[index];
    if (slot.has(kCalled)) return true;
    return slot.has(kBranchTarget) && slot.has(kAddressTaken | kStart) &&
           listing_.is_orphan(index) && !slot.may_not_return() && fit(index, entry_) == Fit::kRight;
  }

  bool starts_block(Index index) const { return block_at_[index] != kNoIndex; }
  Block& block(Index index) { return blocks_[block_at_[index]]; }

  void merge(Index index, const FrameLayout& layout) {
    Block& target = block(index);
    if (!target.layout) {
      target.layout = layout;
    } else if (!target.layout->merge(layout)) {
      return;
    }
    if (!std::exchange(target.pending, true)) pending_.push_back(index);
  }

  void settle() {
    while (!pending_.empty()) {
      const Index index = pending_.back();
      pending_.pop_back();
      block(index).pending = false;
      propagate(index);
    }
  }

  void record(Index index, const FrameLayout& layout) {
    const auto place = std::ranges::lower_bound(places_, index);
    if (place != places_.end() && *place == index) found_[place - places_.begin()] = layout;
  }

  bool has_left_frame(const FrameLayout& layout) const {
    return layout.stack == entry_.stack && layout.is_like(entry_);
  }

  void jump(Index target, const FrameLayout& layout, bool is_jump) {
    if (target == kNoIndex || !starts_block(target) || block(target).is_entry) return;
    // Go's check for room on the stack and musl's sigsetjmp get their return address back in ways
    // of their own, and then jump to an entry.
    const bool lost = layout.stack == entry_.stack &&
                      layout.return_address.slot == FrameLayout::kNoSlot &&
                      (layout.return_address.registers & entry_.return_address.registers) == 0;
    const bool enters = lost || (listing_[target].has(kStart) && has_left_frame(layout));
    merge(target, enters && is_jump && !layout.outermost ? entry_ : layout);
  }

  void propagate(Index index) {
    FrameStepper stepper(listing_, *block(index).layout);  // NOLINT(*-optional-access)
    for (;;) {
      const Slot& slot = listing_[index];
      if (slot.flow == Flow::kSyscall) record(index, stepper.layout);
      stepper.step(index);
      if (isa::is_call(slot.flow)) record(index, stepper.layout);
      if (slot.flow == Flow::kBranch || slot.flow == Flow::kJump) {
        jump(slot.target, stepper.layout, slot.flow == Flow::kJump);
      }
      if (slot.flow == Flow::kIndirectJump) dispatch(index, stepper.layout);

      Index next = listing_.next(index);
      if (!slot.falls_through() || slot.has(kDeadEnd) || next == kNoIndex) return;
      if (slot.may_not_return() && !stepper.calls_helper(index)) {
        while (!starts_block(next) && listing_[next].has(kPadding) && !listing_[next].has(kLast)) {
          ++next;
        }
        if (starts_block(next)) {
          if (!listing_[next].has(kCalled | kLandingPad)) block(next).after_call = stepper.layout;
          return;
        }
      }
      if (starts_block(next)) return jump(next, stepper.layout, false);
      index = next;
    }
  }

  void dispatch(Index index, const FrameLayout& layout) {
    const Function* function = module_.function_of(index);
    if (function != nullptr) dispatches_[module_.number_of(*function)][index] = layout;
  }

  // The layouts of a function's indirect jumps, the nearest before `index` first.
  std::vector<FrameLayout> dispatched_to(const Function& function, Index index) const {
    constexpr size_t kMost = 32;
    const auto& jumps = dispatches_[module_.number_of(function)];
    std::vector<FrameLayout> layouts;
    const auto add = [&](const FrameLayout& layout) {
      if (std::ranges::find(layouts, layout) == layouts.end()) layouts.push_back(layout);
    };
    auto before = jumps.lower_bound(index), after = before;
    for (size_t count = 0; count < kMost && before != jumps.begin(); ++count) {
      add((--before)->second);
    }
    for (size_t count = 0; count < kMost && after != jumps.end(); ++count) add(after++->second);
    return layouts;
  }

  // Whether no path has come yet to the jump that is likeliest to lead to `index`.
  bool awaits_dispatch(const Function& function, Index index) const {
    const auto after = std::ranges::lower_bound(indirect_jumps_, index);
    return after != indirect_jumps_.begin() && function.holds(after[-1]) &&
           !dispatches_[module_.number_of(function)].contains(after[-1]);
  }

  Fit fit_at_return(const FrameLayout& layout) const {
    if (!FrameLayout::is_known(layout.stack) || layout.outermost) return Fit::kOpen;
    if (has_left_frame(layout)) return Fit::kRight;
    // Go keeps the frame pointer below the stack pointer, where it is not followed.
    const bool lost = layout.frame_pointer == FrameLayout::Kept{};
    return lost && layout.stack == entry_.stack ? Fit::kOpen : Fit::kWrong;
  }

  static Fit fit_at_join(const FrameLayout& layout, const FrameLayout& there) {
    if (layout.is_like(there)) return Fit::kRight;
    const bool differ = FrameLayout::is_known(layout.stack) && FrameLayout::is_known(there.stack);
    return differ ? Fit::kWrong : Fit::kOpen;
  }

  // What one instruction says of the layout that it has just led to.
  Fit fit_after(Index index, const FrameStepper& stepper) const {
    const FrameLayout& layout = stepper.layout;
    if (layout.outermost) return Fit::kOpen;
    if (FrameLayout::is_known(layout.stack) && layout.stack > 0) return Fit::kWrong;
    if (listing_[index].flow == Flow::kReturn) return fit_at_return(layout);
    const bool calls = isa::is_call(listing_[index].flow) && !stepper.calls_helper(index);
    const bool has_frame = layout.stack != entry_.stack || layout.return_address.registers != 0;
    return calls && !has_frame ? Fit::kWrong : Fit::kOpen;
  }

  // Paths that pass a call which may not return are tried last, and cannot prove a layout wrong.
  Fit fit(Index start, const FrameLayout& layout) {
    struct Path {
      Index index;
      FrameLayout layout;
    };
    std::vector<Path> certain{{start, layout}}, doubtful;
    std::unordered_set<Index> seen;
    bool sure = true;
    constexpr size_t kMostBlocks = 256;
    while (seen.size() < kMostBlocks && !(certain.empty() && doubtful.empty())) {
      sure &= !certain.empty();
      std::vector<Path>& paths = certain.empty() ? doubtful : certain;
      Index index = paths.back().index;
      FrameStepper stepper(listing_, paths.back().layout);
      paths.pop_back();
      if (index == kNoIndex || !starts_block(index)) continue;
      const auto& there = block(index).layout;
      Fit verdict = there ? fit_at_join(stepper.layout, *there) : Fit::kOpen;
      for (bool goes_on = !there && seen.insert(index).second; goes_on;) {
        const Slot& slot = listing_[index];
        stepper.step(index);
        verdict = fit_after(index, stepper);
        if (verdict != Fit::kOpen) break;
        if (slot.flow == Flow::kBranch || slot.flow == Flow::kJump) {
          certain.push_back({slot.target, stepper.layout});
        }
        index = listing_.skip_padding(listing_.next(index));
        goes_on = slot.falls_through() && !slot.has(kDeadEnd) && index != kNoIndex;
        if (!goes_on || !starts_block(index)) continue;
        (slot.may_not_return() ? doubtful : certain).push_back({index, stepper.layout});
        break;
      }
      if (verdict == Fit::kRight || (verdict == Fit::kWrong && sure)) return verdict;
    }
    return Fit::kOpen;
  }

  // The layouts with which a block could be entered other than by a branch, the likeliest first.
  std::vector<FrameLayout> candidates(const Block& block, Effort effort) const {
    const Slot& slot = listing_[block.begin];
    const Function* function = module_.function_of(block.begin);
    if (function == nullptr || slot.has(kLandingPad | kCalled)) return {};
    const bool apart = block.after_call || listing_.is_orphan(block.begin);
    const bool starts = slot.has(kStart) && !function->fragment;
    const bool pointed_at = slot.has(kAddressTaken | kLabel);
    std::vector<FrameLayout> layouts;
    if (block.after_call && !(slot.has(kStart) && function->described)) {
      layouts.push_back(*block.after_call);
    }
    const bool may_be_case =
        apart && (pointed_at || !slot.has(kBranchTarget) || effort == Effort::kDesperate);
    if (block.layout ? pointed_at
                     : may_be_case && (effort == Effort::kProven ||
                                       !awaits_dispatch(*function, block.begin))) {
      for (const FrameLayout& layout : dispatched_to(*function, block.begin)) {
        // With no frame, the jump may be a tail call, and this the rest of an exception's handler.
        if (pointed_at || !slot.has(kBranchTarget) || !has_left_frame(layout)) {
          layouts.push_back(layout);
        }
      }
    }
    if (block.layout) return layouts;
    const bool may_be_called = pointed_at || effort == Effort::kDesperate;
    if (function->described ? starts : (starts || apart) && may_be_called) {
      // Only a prologue makes calls that fit this one, and only a leaf needs none.
      layouts.insert(layouts.begin(), entry_);
    }
    return layouts;
  }

  void merge_if_like(const Block& block, const FrameLayout& layout) {
    if (block.layout && block.layout->is_like(layout)) merge(block.begin, layout);
  }

  // True if a block was entered for the first time.
  bool try_blocks(Effort effort) {
    bool entered = false;
    for (Block& block : blocks_) {
      if (block.layout && effort != Effort::kProven) continue;
      const std::vector<FrameLayout> layouts = candidates(block, effort);
      if (block.layout) {
        // After `alloca`, paths with one frame differ in the stack pointer.
        for (const FrameLayout& layout : layouts) merge_if_like(block, layout);
      } else if (const FrameLayout* best = best_of(layouts, block.begin, effort)) {
        merge(block.begin, *best);
        entered = true;
      }
      settle();
    }
    return entered;
  }

  const FrameLayout* best_of(const std::vector<FrameLayout>& layouts, Index index, Effort effort) {
    const FrameLayout* plausible = nullptr;
    bool ambiguous = false;
    for (const FrameLayout& layout : layouts) {
      const Fit verdict = fit(index, layout);
      if (verdict == Fit::kRight) return &layout;
      if (verdict == Fit::kWrong) continue;
      if (plausible == nullptr) plausible = &layout;
      ambiguous |= !plausible->is_like(layout) && *plausible != layout;
    }
    if (plausible == nullptr || effort == Effort::kProven) return nullptr;
    if (*plausible == entry_ && (listing_[index].has(kStart) || builds_frame(index)))
      return plausible;
    return effort == Effort::kFunctions || ambiguous ? nullptr : plausible;
  }

  // Whether the straight run from `index` saves a register that a function is entered with.
  bool builds_frame(Index index) const {
    FrameStepper stepper(listing_, entry_);
    for (; index != kNoIndex; index = listing_.next(index)) {
      if (listing_[index].flow != Flow::kNext && !stepper.calls_helper(index)) break;
      stepper.step(index);
    }
    return stepper.layout.return_address.slot != entry_.return_address.slot ||
           stepper.layout.frame_pointer.slot != FrameLayout::kNoSlot;
  }

  const Module& module_;
  const Listing& listing_;
  const FrameLayout entry_;
  std::span<const Index> places_;
  std::vector<std::optional<FrameLayout>> found_;  // by place
  std::vector<Index> block_at_;                    // by slot
  std::vector<Block> blocks_;
  std::vector<std::map<Index, FrameLayout>> dispatches_;  // by function, then by indirect jump
  std::vector<Index> indirect_jumps_, pending_;
};

}  // namespace

std::vector<std::optional<FrameLayout>> follow_frames(const Module& module,
                                                      std::span<const Index> places) {
  return Follower(module, places).run();
}

}  // namespace rewritelab::rewriters
