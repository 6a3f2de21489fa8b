#include "rewriters/analysis/frames.h"

#include <algorithm>
#include <numeric>

#include "rewriters/analysis/frame_state.h"
#include "rewriters/analysis/reachability.h"

namespace rewritelab::rewriters {
namespace {

using Certainty = Height::Certainty;

class FrameAnalysis {
 public:
  FrameAnalysis(const Module& module, const std::vector<bool>& moves)
      : module_(module),
        listing_(module.listing),
        moves_(moves),
        on_stack_(listing_.architecture.link_register == isa::kNoRegister),
        states_(listing_.size()),
        dispatches_(module.functions.size()),
        in_child_(listing_.size()) {}

  Frames run() {
    for (const Function& function : module_.functions) seed_entries(function);
    for (const StrayEdge& edge : module_.stray_edges) {
      if (edge.from_entry && !module_.may_be_entry(edge.target)) guess(edge.target, true);
    }
    settle();
    // What is left is entered in ways that we do not follow: by the unwinder, or not at all.
    for (const Function& function : module_.functions) {
      if (!visited(function.begin) && module_.may_be_entry(function.begin) && function.described &&
          !is_jumped_to(function)) {
        enter(function.begin);
      }
    }
    settle();
    for (const bool last_resort : {false, true}) {
      for (const Function& function : module_.functions) seed_rest(function, last_resort);
    }
    return conclude();
  }

 private:
  bool visited(Index index) const { return states_[index].stack.certainty != Certainty::kNone; }
  bool is_reached(Index index) const { return index != kNoIndex && listing_[index].has(kReached); }
  bool moves(const Function& function) const { return moves_[module_.number_of(function)]; }
  bool is_jumped_to(const Function& function) const {
    return listing_[function.begin].has(kBranchTarget | kLabel);
  }
  // Whether calls are known to arrive here, rather than merely able to.
  bool is_entry(Index index) const {
    return listing_[index].has(kCalled | kAddressTaken) && module_.may_be_entry(index);
  }

  void merge(Index index, const FrameState& state) {
    if (is_reached(index) && states_[index].merge(state)) pending_.push_back(index);
  }

  void enter(Index index, Height stack = {Certainty::kKnown}) {
    if (!is_reached(index)) return;
    merge(index, {.stack = stack,
                  .frame = {Certainty::kForeign},
                  .unseen = !moves(*module_.function_of(index))});
  }

  void guess(Index index, bool unseen) {
    merge(index, {.stack = {Certainty::kGuessed},
                  .frame = {Certainty::kGuessed},
                  .exposed = on_stack_,
                  .unseen = unseen});
  }

  bool may_clone(Index syscall) const {
    const auto& numbers = listing_.architecture.syscalls;
    const auto number = listing_.constant_before(syscall, listing_.architecture.syscall_number);
    return !number || number == numbers.clone || number == numbers.clone3;
  }

  // A new thread runs on from here with another stack. It leaves before any use of the old frame.
  void follow_child(const Function& function, Index syscall) {
    std::vector<Index> pending{listing_.next(syscall)};
    while (!pending.empty()) {
      const Index index = pending.back();
      pending.pop_back();
      if (!function.holds(index) || in_child_[index]) continue;
      const Slot& slot = listing_[index];
      if (isa::is_call(slot.flow) || listing_.follows_epilogue(index)) continue;
      in_child_[index] = true;
      pending.push_back(slot.target);
      if (slot.falls_through()) pending.push_back(listing_.next(index));
    }
  }

  void seed_entries(const Function& function) {
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing_[index];
      if (!slot.has(kReached)) continue;
      // A call to a label of its own makes a return address for other ends, as a retpoline does.
      const bool own =
          function.described && function.holds(slot.target) && slot.target != function.begin;
      if (slot.flow == Flow::kCall && (own || spins_at(listing_, listing_.next(index)))) {
        enter(slot.target, {Certainty::kForeign});
      }
      if (slot.flow == Flow::kSyscall && may_clone(index)) follow_child(function, index);
      if (!is_entry(index)) continue;
      if (slot.has(kCalled) || (function.described && slot.has(kStart))) {
        enter(index);
      } else if (slot.has(kStart)) {
        seed_pointed_at(function, index);
      } else if (listing_.is_orphan(index) && !slot.has(kComputed | kLabel | kBranchTarget)) {
        enter(index, {Certainty::kUncertain});  // a label, or a function that we failed to cut off
      }
    }
  }

  // It may be a function or a return site. A wrong height is harmless where exits show
  // themselves by reloading the link register; elsewhere none is claimed.
  void seed_pointed_at(const Function& function, Index index) {
    enter(index, {on_stack_ ? Certainty::kUncertain : Certainty::kKnown});
    if (index == 0 || !listing_[index - 1].has(kReached) || listing_.is_orphan(index)) return;
    if (!moves(function) || !moves(*module_.function_of(index - 1))) guess(index, true);
  }

  void seed_rest(const Function& function, bool last_resort) {
    bool any = false, unseen = !moves(function);
    for (Index index = function.begin; index < function.end; ++index) {
      any |= visited(index);
      unseen |= states_[index].unseen;
    }
    if (!any && !last_resort) return;
    for (Index index = function.begin; index < function.end; ++index) {
      if (!is_reached(index) || visited(index) || listing_[index].has(kPadding)) continue;
      guess(index, unseen || (!any && !module_.may_be_entry(function.begin)));
      settle();
    }
  }

  void settle() {
    for (;;) {
      while (!pending_.empty()) {
        const Index index = pending_.back();
        pending_.pop_back();
        propagate(index);
      }
      if (postponed_.empty()) return;
      auto [index, state] = postponed_.back();
      postponed_.pop_back();
      // If the heights differ, the call before it does not return.
      if (!states_[index].stack.contradicts(state.stack)) merge(index, state);
    }
  }

  enum class Passage : uint8_t { kContinues, kTailCall, kEntersAnew };

  // What a transfer from `function` to `target` means for the frame.
  Passage passage(const Function& function, Index target, const FrameState& state) const {
    if (target == kNoIndex) return Passage::kEntersAnew;
    if (function.holds(target)) return Passage::kContinues;
    const bool reached = is_reached(target);
    if (reached ? !module_.may_be_entry(target) : !listing_[target].has(kStart | kCalled)) {
      return Passage::kContinues;
    }
    if (state.stack.is_zero() && listing_[target].has(kStart | kCalled)) return Passage::kTailCall;
    if (!listing_[target].has(kCalled)) {
      // musl's sigsetjmp pops its return address, pushes it again, and goes on in another function.
      if (state.stack.certainty == Certainty::kForeign && reached && listing_[target].has(kStart)) {
        return Passage::kEntersAnew;
      }
      const bool lost = state.unseen || state.stack.certainty == Certainty::kForeign;
      return lost && is_entry(target) ? Passage::kEntersAnew : Passage::kContinues;
    }
    return state.stack.may_be_zero() ? Passage::kTailCall : Passage::kEntersAnew;
  }

  bool falls_into_entry(const Function& function, Index next, const FrameState& state) const {
    return !function.holds(next) && is_reached(next) && is_entry(next) &&
           (state.unseen || !state.stack.is_zero());
  }

  void propagate(Index index) {
    const Slot& slot = listing_[index];
    if (current_ == nullptr || !current_->holds(index)) current_ = module_.function_of(index);
    const Function& function = *current_;
    const FrameState state = states_[index].after(listing_, index);

    if (slot.flow == Flow::kIndirectJump) return dispatch(function, state);
    // A loop must settle before the code after it runs, or a frame that is built page by page
    // seems to end above where it began. What is merged last is followed first.
    const bool branches = slot.flow == Flow::kBranch || slot.flow == Flow::kJump;
    if (branches && slot.target > index) branch(function, slot.target, state);
    run_on(function, index, state);
    if (branches && slot.target <= index) branch(function, slot.target, state);
  }

  void branch(const Function& function, Index target, const FrameState& state) {
    if (passage(function, target, state) == Passage::kContinues) {
      merge(target, state);
    } else {
      enter(target);
    }
  }

  void run_on(const Function& function, Index index, const FrameState& state) {
    const Slot& slot = listing_[index];
    const Index next = listing_.next(index);
    if (!slot.falls_through() || slot.has(kDeadEnd) || !is_reached(next)) return;
    if (!slot.may_not_return()) {
      if (!falls_into_entry(function, next, state)) merge(next, state);
    } else if (const Index after = listing_.skip_padding(next); function.holds(after)) {
      if (listing_[after].has(kBranchTarget | kLabel | kCalled | kAddressTaken) || function.open) {
        postponed_.emplace_back(after, state);
      } else {
        merge(after, state);
      }
    }
  }

  void dispatch(const Function& function, const FrameState& state) {
    if (state.stack.is_zero() && state.had_frame) return;  // a tail call
    FrameState& merged = dispatches_[module_.number_of(function)];
    if (!merged.merge(state)) return;
    for (const Index target : function.table_targets) {
      if (!is_reached(target)) continue;
      if (function.holds(target) || !module_.may_be_entry(target)) merge(target, merged);
    }
    for (Index index = function.begin + 1; index < function.end; ++index) {
      const Slot& slot = listing_[index];
      const bool is_case = function.open && !slot.has(kBranchTarget | kLandingPad | kPadding);
      const bool is_label = slot.has(kAddressTaken);
      if ((is_case || is_label) && !slot.has(kCalled) && listing_.is_orphan(index)) {
        merge(index, merged);
      }
    }
  }

  // The state in which an indirect jump is a tail call with a return address worth checking.
  bool leaves_indirectly(const Function& function, const FrameState& state) const {
    if (!state.exposed || state.overwritten) return false;
    if (!on_stack_) return state.stack.may_be_zero();
    return state.stack.is_zero() && (state.had_frame || function.table_targets.empty());
  }

  void judge_exit(const Function& function, Index index, Frames& frames) const {
    const Slot& slot = listing_[index];
    const FrameState& state = states_[index];
    std::string_view& doubt = frames.doubts[module_.number_of(function)];
    if (slot.flow == Flow::kReturn
            ? !state.stack.may_be_zero()
            : slot.flow == Flow::kIndirectJump && state.stack.certainty == Certainty::kForeign) {
      frames.roles[index] |= Frames::kSwitchesStack;
    }
    if (slot.flow == Flow::kReturn) {
      if (!state.stack.may_be_zero()) {
        doubt = "switches stacks, or returns to an address that it made itself";
        return;
      }
      if (!state.exposed && !state.overwritten) return;
    } else if (in_child_[index]) {
      return;
    } else if (slot.flow == Flow::kIndirectJump) {
      const bool leaves = leaves_indirectly(function, state);
      if (!state.stack.is_zero() && state.stack.may_be_zero() && (leaves || on_stack_) &&
          state.exposed && listing_.follows_epilogue(index)) {
        doubt = "makes an indirect tail call at a stack height that is not known";
      }
      if (!leaves || !state.stack.is_zero()) return;
    } else if (passage(function, slot.target, state) != Passage::kTailCall || !state.exposed ||
               state.overwritten) {
      return;
    }
    if (state.unseen) {
      doubt = "can be entered from code that was left in place, or calls without a frame";
    } else {
      frames.roles[index] |= Frames::kExposedExit;
      frames.leads_to_exposed_exit[module_.number_of(function)] = true;
    }
  }

  Frames conclude() const {
    const size_t count = module_.functions.size();
    Frames frames{std::vector<uint8_t>(listing_.size()),
                  std::vector<bool>(count),
                  std::vector<std::string_view>(count),
                  {}};
    std::vector<std::vector<size_t>> continued_from(count);
    for (const Function& function : module_.functions) {
      const size_t number = module_.number_of(function);
      const auto continues = [&](Index target) {
        if (!is_reached(target) || function.holds(target)) return;
        continued_from[module_.number_of(*module_.function_of(target))].push_back(number);
      };
      for (const Index target : function.table_targets) continues(target);
      for (Index index = function.begin; index < function.end; ++index) {
        const Slot& slot = listing_[index];
        if (!visited(index)) continue;
        // The rest of a caller may be hidden behind a call that seemed not to return.
        if (isa::is_call(slot.flow)) frames.leads_to_exposed_exit[number] = true;
        const Height stack = states_[index].stack;
        if (isa::is_call(slot.flow) &&
            (on_stack_ ? stack.certainty == Certainty::kForeign : stack.is_zero())) {
          frames.roles[index] |= Frames::kCallsWithoutFrame;
        }
        const bool branches = slot.flow == Flow::kBranch || slot.flow == Flow::kJump;
        if (branches || slot.flow == Flow::kReturn || slot.flow == Flow::kIndirectJump) {
          judge_exit(function, index, frames);
        }
        if (branches && passage(function, slot.target, states_[index]) != Passage::kContinues) {
          frames.roles[index] |= Frames::kEntersFunction;
        } else if (branches) {
          continues(slot.target);
        }
        if (index + 1 < function.end || !slot.falls_through()) continue;
        const Index next = listing_.next(index);
        if (slot.may_not_return() ||
            falls_into_entry(function, next, states_[index].after(listing_, index))) {
          frames.roles[index] |= Frames::kFallsIntoEntry;
        } else {
          continues(next);
        }
      }
    }
    spread_backward(frames.leads_to_exposed_exit, continued_from);
    frames.families = join(continued_from);
    return frames;
  }

  static std::vector<uint32_t> join(const std::vector<std::vector<size_t>>& neighbors) {
    std::vector<uint32_t> leaders(neighbors.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leader = [&](size_t number) {
      while (leaders[number] != number) number = leaders[number] = leaders[leaders[number]];
      return number;
    };
    for (size_t number = 0; number < neighbors.size(); ++number) {
      for (const size_t other : neighbors[number]) leaders[leader(other)] = leader(number);
    }
    for (size_t number = 0; number < neighbors.size(); ++number) leaders[number] = leader(number);
    return leaders;
  }

  static void spread_backward(std::vector<bool>& flags,
                              const std::vector<std::vector<size_t>>& predecessors) {
    std::vector<size_t> pending;
    for (size_t number = 0; number < flags.size(); ++number) {
      if (flags[number]) pending.push_back(number);
    }
    while (!pending.empty()) {
      const size_t number = pending.back();
      pending.pop_back();
      for (const size_t other : predecessors[number]) {
        if (!flags[other]) pending.push_back(other);
        flags[other] = true;
      }
    }
  }

  const Module& module_;
  const Listing& listing_;
  const std::vector<bool>& moves_;
  bool on_stack_;                       // calls leave the return address there
  std::vector<FrameState> states_;      // before each slot
  std::vector<FrameState> dispatches_;  // by function, over its indirect jumps
  std::vector<bool> in_child_;          // by slot: a new thread may run it on a stack of its own
  std::vector<Index> pending_;
  const Function* current_ = nullptr;  // of the slot last propagated
  std::vector<std::pair<Index, FrameState>> postponed_;
};

}  // namespace

Frames analyze_frames(const Module& module, const std::vector<bool>& moves) {
  return FrameAnalysis(module, moves).run();
}

}  // namespace rewritelab::rewriters
