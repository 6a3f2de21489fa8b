// Registers are never corrected, only loads and stores. An address at the top of the frame or above
// may be an argument's, or the end of a local array, so one that is passed on is an obstacle.
#include "rewriters/canary/survey.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <set>
#include <unordered_map>

#include "rewriters/call_policy/frame_tables.h"
#include "rewriters/canary/unwind.h"

namespace rewritelab::rewriters::canary {
namespace {

constexpr std::string_view
    kUnknownHeight = "moves its stack pointer in a way that cannot be followed",
    kPassedOn = "takes the address of its stack arguments, or of the top of its frame",
    kIndexed = "may index its stack arguments",
    kNoEncoding = "reaches a stack argument with an instruction that cannot be corrected",
    kShared = "shares code with another function",
    kUnexplained = "holds code that is entered in an unknown way",
    kUnclearJump = "has a jump that may or may not be a tail call",
    kOwnReturn = "replaces its return address, or signs it in an unusual way",
    kUnusualCall = "makes a call outside the calling convention, or starts a thread",
    kUnwindRules = "has unwind rules that cannot be corrected";

constexpr Value kAtEntry{Value::kExact, 0};
constexpr unsigned kJoins = kBranchTarget | kLabel | kAddressTaken | kLandingPad;

class Surveyor {
 public:
  Surveyor(const Surroundings& surroundings, const Function& function)
      : around_(surroundings),
        module_(surroundings.module),
        listing_(module_.listing),
        evaluator_(surroundings.evaluator),
        architecture_(listing_.architecture),
        sp_(architecture_.stack_pointer),
        pushed_(architecture_.link_register == isa::kNoRegister ? 8 : 0),
        entry_(function.begin) {
    add_part(function);
  }

  Survey run() {
    merge(entry_, evaluator_.at_entry());
    do settle();
    while (result_.obstacle.empty() && (resume_after_call() || guess_cases()));
    for (const Function* part : result_.parts) {
      for (Index index = part->begin; index < part->end; ++index) judge(index);
    }
    if (pushed_ != 0 && indexes_ && !result_.crossings.empty()) object(kIndexed);
    // A cold part that shares nothing but the red zone looks just like the target of a tail call.
    if (uses_red_zone_ && jumps_out_) object(kUnclearJump);
    const Slot& first = listing_[entry_];
    if (uses_red_zone_ && first.has(kBranchTarget) && !first.has(kCalled | kAddressTaken)) {
      object(kShared);
    }
    return std::move(result_);
  }

 private:
  void object(std::string_view reason) {
    if (result_.obstacle.empty()) result_.obstacle = reason;
  }

  void add_part(const Function& part) {
    const bool is_first = result_.parts.empty();
    result_.parts.push_back(&part);
    for (const UnwindRecord* record : around_.records[module_.number_of(part)]) {
      const Index last = listing_.containing(record->code.end - 1);
      const Function* owner = last == kNoIndex ? nullptr : module_.function_of(last);
      const uint64_t begin = listing_.address(part.begin);
      if (record->code.begin != begin || (owner != nullptr && owner != &part) ||
          !corrected_record(listing_, *record, is_first ? listing_.end(entry_) : begin, 0)) {
        object(kUnwindRules);
      }
      std::ranges::copy(call_sites(listing_.elf, *record), std::back_inserter(call_sites_));
    }
  }

  bool is_own(Index index) const {
    return std::ranges::any_of(result_.parts, [&](auto* part) { return part->holds(index); });
  }

  void merge(Index index, const Registers& state) {
    if (!is_own(index)) {
      const Function* part = index == kNoIndex ? nullptr : module_.function_of(index);
      if (part == nullptr || !part->fragment) return object(kShared);
      add_part(*part);
    }
    if (!listing_[index].has(kReached)) return object(kUnexplained);
    const auto [place, is_new] = states_.try_emplace(index, state);
    if (!is_new) {
      if (contradicts(place->second, state)) return object(kUnknownHeight);
      const Registers both = evaluator_.joined(place->second, state);
      if (both == place->second) return;
      place->second = both;
    }
    pending_.insert(index);
  }

  // Where only one path leads, what was known of it before counts for nothing.
  void run_on(Index next, const Registers& state) {
    if (!listing_[next].has(kJoins)) states_.erase(next);
    merge(next, state);
  }

  bool contradicts(const Registers& first, const Registers& second) const {
    return first[sp_].kind == Value::kExact && second[sp_].kind == Value::kExact &&
           first[sp_] != second[sp_];
  }

  bool agrees_with_unwind_rules(Index index, const Registers& state) const {
    const FrameRule& rule = around_.stated[index];
    const Value expected{Value::kExact, pushed_ - rule.distance};
    if (rule.kind == FrameRule::kAboveStackPointer) return state[sp_] == expected;
    return rule.kind != FrameRule::kAboveFramePointer ||
           state[architecture_.frame_pointer] == expected;
  }

  void settle() {
    while (!pending_.empty() && result_.obstacle.empty()) {
      propagate(pending_.extract(pending_.begin()).value());
    }
  }

  bool is_tail_call(Index index, const Registers& state) const {
    const Slot& slot = listing_[index];
    if (state[sp_] != kAtEntry) return false;
    if (slot.flow == Flow::kIndirectJump) return true;
    if (slot.flow != Flow::kJump && slot.flow != Flow::kBranch) return false;
    const Function* callee = slot.target == kNoIndex ? nullptr : module_.function_of(slot.target);
    return !is_own(slot.target) && (callee == nullptr || !callee->fragment);
  }

  void propagate(Index index) {
    const Slot& slot = listing_[index];
    const Function& part = *module_.function_of(index);
    const Registers state =
        evaluator_.after(states_.at(index), evaluator_.step(listing_.decode(index)));
    if (state[sp_].kind == Value::kExact ? state[sp_].number > 0
                                         : !evaluator_.has_frame_pointer(state)) {
      return object(kUnknownHeight);
    }
    if (!is_tail_call(index, state)) {
      if (slot.flow == Flow::kIndirectJump) dispatch(part, state);
      if (slot.flow == Flow::kJump || slot.flow == Flow::kBranch) merge(slot.target, state);
    }
    if (isa::is_call(slot.flow)) land(index, state);
    if (!slot.falls_through()) return;
    if (!slot.may_not_return()) {
      return part.holds(index + 1) ? run_on(index + 1, state) : object(kShared);
    }
    const Index next = listing_.skip_padding(listing_.next(index));
    if (!part.holds(next)) {
      if (!part.described && !slot.has(kDeadEnd) && slot.flow != Flow::kTrap) object(kShared);
    } else if (listing_[next].has(kJoins) || part.open || slot.has(kDeadEnd)) {
      after_calls_.emplace_back(index, state);
    } else if (listing_[next].has(kReached)) {
      run_on(index + 1, state);
    }
  }

  // A call may never return, so what follows it is first given the chance to be reached otherwise.
  bool resume_after_call() {
    if (after_calls_.empty()) return false;
    const auto [call, state] = after_calls_.front();
    after_calls_.pop_front();
    const Index next = listing_.skip_padding(call + 1);
    const auto known = states_.find(next);
    const bool ends = known != states_.end()
                          ? listing_[call].has(kDeadEnd) || contradicts(known->second, state)
                          : !listing_[next].has(kReached) || !agrees_with_unwind_rules(next, state);
    if (!ends) merge(next, state);
    return true;
  }

  void land(Index call, Registers state) {
    for (size_t i = 0; i < call_sites_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
      if (!call_sites_[i].code.holds(listing_.end(call) - 1)) continue;
      const Index pad = listing_.find(call_sites_[i].landing_pad);
      // The unwinder drops the arguments that were pushed.
      if (pad != kNoIndex && around_.stated[pad].kind == FrameRule::kAboveStackPointer) {
        state.values[sp_] = {Value::kExact, pushed_ - around_.stated[pad].distance};
      }
      merge(pad, state);
    }
  }

  void dispatch(const Function& part, const Registers& state) {
    if (dispatch_ && contradicts(*dispatch_, state)) return object(kUnknownHeight);
    const Registers both = dispatch_ ? evaluator_.joined(*dispatch_, state) : state;
    if (dispatch_ == both && dispatcher_ == &part) return;
    dispatch_ = both;
    dispatcher_ = &part;
    // A table is read past its end, and may seem to lead anywhere.
    for (const Index target : part.table_targets) {
      const Function* owner = module_.function_of(target);
      const bool is_near = owner != nullptr && (is_own(target) || owner->fragment);
      if (is_near && target != entry_ && agrees_with_unwind_rules(target, both))
        merge(target, both);
    }
    for (const Index target : guessed_) merge(target, both);
  }

  // The cases of a table that was not read, and labels whose address is taken.
  bool guess_cases() {
    if (!dispatch_) return false;
    for (const Function* part : result_.parts) {
      for (Index index = part->begin; index < part->end; ++index) {
        const Slot& slot = listing_[index];
        if (!slot.has(kReached) || slot.has(kPadding | kLandingPad) || states_.contains(index) ||
            (!part->open && !slot.has(kAddressTaken | kLabel)) ||
            !agrees_with_unwind_rules(index, *dispatch_)) {
          continue;
        }
        guessed_.push_back(index);
        merge(index, *dispatch_);
        return true;
      }
    }
    return false;
  }

  void judge(Index index) {
    const Slot& slot = listing_[index];
    const auto known = states_.find(index);
    if (known == states_.end()) {
      if (slot.has(kReached) && !slot.has(kPadding)) object(kUnexplained);
      return;
    }
    const Registers& state = known->second;
    const Step step = evaluator_.step(listing_.decode(index));
    const bool is_pointed_at = slot.has(kAddressTaken) && state[sp_] == kAtEntry;
    if (index != entry_ && (slot.has(kCalled) || is_pointed_at)) object(kShared);
    result_.signs |= step.use.signs;
    if (step.use.signs_otherwise) object(kOwnReturn);
    const isa::RegisterSet escaping = evaluator_.escaping(state, step);
    for (Register number = 0; number < 32; ++number) {
      if ((escaping & isa::set_of(number)) != 0 && state[number].may_be_above()) object(kPassedOn);
    }
    if (step.instruction.stack_change < 0 && state[sp_] == Value{Value::kExact, pushes_end_}) {
      pushes_end_ += step.instruction.stack_change;
    }
    judge_access(index, state, step);
    if (isa::is_call(slot.flow) || slot.flow == Flow::kSyscall) judge_call(index, state, step);
    if (slot.flow == Flow::kReturn || is_tail_call(index, state)) {
      judge_exit(index, state, step);
    } else if (slot.target == entry_ && slot.flow != Flow::kCall) {
      result_.restarts.push_back(index);
    } else if (slot.flow == Flow::kIndirectJump && !may_be_switch(index, step)) {
      object(kUnclearJump);  // it leaves with its frame, as a helper that builds one does
    }
  }

  void judge_access(Index index, const Registers& state, const Step& step) {
    const isa::AddressUse& use = step.use;
    const Value address = Evaluator::address(state, step), base = state[use.base];
    if (base.kind == Value::kCallersFrame) result_.highest = INT32_MAX;
    if (address.kind == Value::kLost) object(kPassedOn);
    if (!address.is_in_stack()) return;
    uses_red_zone_ |=
        pushed_ != 0 && state[sp_].kind == Value::kExact && address.number < state[sp_].number;
    if (address.kind == Value::kIndexed) {
      indexes_ = true;
      // An index that starts above zero leaves its base short of the array.
      const int32_t top = pushed_ != 0 ? pushes_end_ : 0;
      if (address.number >= top || (base.is_in_stack() && base.number > 0)) object(kIndexed);
    } else if (address.number < 0) {
      const Register adjoining = evaluator_.slot.adjoining_parameter;
      if (address.number + use.size > 0) object(kNoEncoding);
      if (use.stores && address.number == -8 && (use.reads & isa::set_of(adjoining)) != 0) {
        object(kPassedOn);
      }
    } else {
      result_.highest = std::max(result_.highest, address.number);
      result_.crossings.push_back(index);
      // Not every path through a table is known, and on those another register may differ.
      const bool is_sure =
          !dispatch_ || use.base == sp_ ||
          (use.base == architecture_.frame_pointer && evaluator_.has_frame_pointer(state));
      if (!is_sure || step.instruction.flow != Flow::kNext ||
          (index > entry_ && listing_.decode(index - 1).prefix) ||
          evaluator_.slot.reach_across(step.instruction).empty()) {
        object(kNoEncoding);
      }
    }
  }

  void judge_call(Index index, const Registers& state, const Step& step) {
    if (step.instruction.flow == Flow::kSyscall) {
      const Value number = state[architecture_.syscall_number];
      const auto& numbers = architecture_.syscalls;
      const Register stack = isa::data_flow_of(architecture_.elf_machine).syscall_arguments[1];
      const bool forks = number.number == numbers.clone && state[stack] == Value{Value::kConstant};
      if (number.kind == Value::kConstant && !forks &&
          (number.number == numbers.clone || number.number == numbers.clone3)) {
        object(kUnusualCall);
      }
      return;
    }
    // With split stacks, the callee runs the rest of the function from just past that return.
    const bool may_split = state[sp_] == kAtEntry && is_own(index + 2) &&
                           listing_[index + 1].flow == Flow::kReturn && !state.had_frame;
    if (index == entry_ || may_split ||
        step.instruction.destination != architecture_.link_register) {
      object(kUnusualCall);
    }
    if (!agrees_with_unwind_rules(index, state)) object(kUnwindRules);
    if (state[sp_].kind == Value::kExact && listing_[index].target != kNoIndex) {
      result_.calls.push_back({listing_[index].target, state[sp_].number - pushed_});
    }
  }

  bool may_be_switch(Index jump, const Step& step) const {
    const Function& part = *module_.function_of(jump);
    for (Index index = part.begin + 1; index < part.end; ++index) {
      if (listing_[index].has(kAddressTaken | kLabel | kComputed)) return true;
    }
    if (!part.table_targets.empty()) return true;
    const Index writer = listing_.last_write(jump, step.instruction.source);
    return part.open &&
           (writer == kNoIndex || listing_.decode(writer).operation == Operation::kAdd);
  }

  void judge_exit(Index index, const Registers& state, const Step& step) {
    const Flow flow = step.instruction.flow;
    result_.exits.push_back(index);
    jumps_out_ |= flow != Flow::kReturn;
    if (state[sp_] != kAtEntry) object(kUnknownHeight);
    if (index == entry_ ||
        (flow == Flow::kIndirectJump && !state.had_frame && may_be_switch(index, step))) {
      object(kUnclearJump);
    }
    if (pushed_ == 0 && state[architecture_.link_register].kind != Value::kReturnAddress) {
      object(kOwnReturn);
    }
    for (Register number = 0; number < 32; ++number) {
      const Value value = state[number];
      if (number != sp_ && value.is_in_stack() && value.number >= pushed_ &&
          (flow != Flow::kReturn || value.kind == Value::kExact)) {
        object(kPassedOn);
      }
    }
  }

  const Surroundings& around_;
  const Module& module_;
  const Listing& listing_;
  const Evaluator& evaluator_;
  const isa::Architecture& architecture_;
  Register sp_;
  int32_t pushed_;  // by a call
  Index entry_;
  Survey result_;

  std::unordered_map<Index, Registers> states_;  // before each slot
  std::set<Index> pending_;
  std::deque<std::pair<Index, Registers>> after_calls_;
  std::vector<CallSite> call_sites_;
  std::optional<Registers> dispatch_;  // over its indirect jumps
  const Function* dispatcher_ = nullptr;
  std::vector<Index> guessed_;

  int32_t pushes_end_ = 0;  // of the registers that its prologue pushes
  bool indexes_ = false, uses_red_zone_ = false, jumps_out_ = false;
};

}  // namespace

Surroundings::Surroundings(const Module& module)
    : module(module), evaluator(module.listing.architecture), records(module.functions.size()) {
  const Listing& listing = module.listing;
  std::vector<Index> all(listing.size());
  std::iota(all.begin(), all.end(), 0);
  stated = stated_frame_rules(module, all);
  const auto end_of = [&](const Function& function) { return listing.end(function.end - 1); };
  for (const UnwindRecord& record : module.unwind.records) {
    for (auto each = std::ranges::upper_bound(module.functions, record.code.begin, {}, end_of);
         each != module.functions.end() && listing.address(each->begin) < record.code.end; ++each) {
      records[module.number_of(*each)].push_back(&record);
    }
  }
}

Survey survey(const Surroundings& surroundings, const Function& function) {
  return Surveyor(surroundings, function).run();
}

}  // namespace rewritelab::rewriters::canary
