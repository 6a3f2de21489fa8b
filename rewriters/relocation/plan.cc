#include "rewriters/relocation/plan.h"

#include <algorithm>

#include "rewriters/analysis/liveness.h"

namespace rewritelab::rewriters {
namespace {

constexpr std::string_view kNoRoom = "has no room for a jump at an address that must keep working";

}  // namespace

std::vector<bool> Concessions::moves() const {
  std::vector<bool> result;
  result.reserve(stay_reasons.size());
  for (const std::string_view reason : stay_reasons) result.push_back(reason.empty());
  return result;
}

bool Placement::is_readable(uint64_t begin, uint64_t end) const {
  const auto range = std::ranges::upper_bound(readable, begin, {}, &Range::end);
  return range != readable.end() && range->begin < end;
}

Plan::Plan(const Module& module, const Passes& passes, const Placement& placement,
           Concessions& concessions)
    : module(module),
      placement(placement),
      listing_(module.listing),
      concessions_(concessions),
      flags_(listing_.size()) {
  for (const Function& function : module.functions) {
    if (concessions.stay_reasons[module.number_of(function)].empty())
      choose_slots(function, passes);
  }
  if (std::ranges::all_of(passes, &Pass::lets_code_stay)) {
    for (const Function& function : module.functions) choose_kept(function);
  }
  for (const Function& function : module.functions) pin_targets(function);
  for (const StrayEdge& edge : module.stray_edges) pin(edge.target);
  for (const Function& function : module.functions) {
    choose_staying(function);
    if (listing_.architecture.scratch_registers != 0) check_reach(function);
  }
}

void Plan::choose_slots(const Function& function, const Passes& passes) {
  const bool entry_hooks =
      std::ranges::any_of(passes, [&](const auto& pass) { return pass->wants_entries(function); });
  for (Index index = function.begin; index < function.end; ++index) {
    const Slot& slot = listing_[index];
    if (!slot.has(kReached)) continue;
    uint8_t& flags = flags_[index] = kMoves;
    if (entry_hooks && module.may_be_entry(index)) flags |= kEntryHooks;
    if (std::ranges::any_of(passes, [&](const auto& pass) { return pass->wants(index); })) {
      flags |= kHooks;
    }
    // Where branch targets are marked, only markers are; and an entry needs the room after its own.
    const bool after_marker = function.open && index > function.begin &&
                              has(index - 1, kEntryHooks) && listing_.decode(index - 1).marker;
    if (slot.has(kStart | kCalled | kAddressTaken | kLabel | kLandingPad) ||
        (function.open && !after_marker)) {
      flags |= kPinned;
    }
  }
}

// Running each call in place costs two jumps. It is cheaper to stay in place after the first, and
// to vacate only the straight runs that start at an entry or end in a pass's code.
void Plan::choose_kept(const Function& function) {
  if (!listing_.architecture.calls_stay || concessions_.vacated.contains(function.begin)) return;
  bool keeps_all = true;
  for (Index first = function.begin, end = first; first < function.end; first = end) {
    bool keeps = !has(first, kEntryHooks);
    do {
      const Slot& slot = listing_[end];
      keeps &= !has(end, kHooks);
      ++end;
      if (!slot.falls_through() || isa::is_call(slot.flow)) break;
    } while (end < function.end && !has(end, kEntryHooks) &&
             !listing_[end].has(kBranchTarget | kLabel | kAddressTaken | kLandingPad));
    for (Index index = first; keeps && index < end; ++index) {
      if (has(index, kMoves)) flags_[index] |= kKept;
    }
    keeps_all &= keeps;
  }
  if (keeps_all) std::fill(flags_.begin() + function.begin, flags_.begin() + function.end, 0);
}

void Plan::pin(Index index) {
  if (has(index, kMoves) && !has(index, kKept)) flags_[index] |= kPinned;
}

void Plan::pin_targets(const Function& function) {
  for (Index index = function.begin; index < function.end; ++index) {
    const Slot& slot = listing_[index];
    if (!slot.has(kReached)) continue;
    const Index next = slot.falls_through() ? listing_.next(index) : kNoIndex;
    if (!has(index, kMoves)) {
      pin(slot.target);
      pin(next);
      continue;
    }
    if (isa::is_call(slot.flow) || has(index, kKept)) pin(next);
    if (has(index, kKept)) pin(slot.target);
    for (const Index target : {slot.target, next}) {
      if (!function.holds(target) && has(target, kMoves)) flags_[target] |= kCrossTarget;
    }
  }
}

void Plan::choose_staying(const Function& function) {
  const isa::Architecture& architecture = listing_.architecture;
  for (Index index = function.begin; index < function.end; ++index) {
    if (!has(index, kMoves)) continue;
    const Slot& slot = listing_[index];
    // Whoever arrives at a pin must meet the hooks first, so the instruction cannot be there.
    const bool evicted = (has(index, kPinned) && has(index, kEntryHooks | kHooks)) ||
                         (concessions_.evicted.contains(index) && !has(index, kKept));
    if (isa::is_call(slot.flow) && architecture.calls_stay) {
      if (!evicted) flags_[index] |= kStays;
      if (evicted && !architecture.encoder.can_relocate(listing_.decode(index))) {
        leave(function, kNoRoom);
      }
    } else if (slot.flow == Flow::kSyscall && !evicted &&
               !(placement.scatters && has(index, kHooks)) &&
               (architecture.scratch_registers == 0 ||
                dead_register(listing_, index) != isa::kNoRegister)) {
      flags_[index] |= kStays;
      if (slot.falls_through()) pin(listing_.next(index));
    }
  }
}

Register Plan::scratch_for_unmoved(Index index) const {
  const isa::Architecture& architecture = listing_.architecture;
  if (architecture.scratch_registers == 0) return isa::kNoRegister;
  const Register dead = dead_register(listing_, index);
  const bool between_functions =
      index == kNoIndex || listing_[index].has(kStart | kCalled | kPadding);
  return dead == isa::kNoRegister && between_functions ? architecture.call_scratch : dead;
}

// Code that does not move has no spill pads.
void Plan::check_reach(const Function& function) {
  for (Index index = function.begin; index < function.end; ++index) {
    if (!has(index, kMoves)) continue;
    const Slot& slot = listing_[index];
    const bool runs_on = slot.falls_through() && !isa::is_call(slot.flow);
    for (const Index target : {slot.target, runs_on ? listing_.next(index) : kNoIndex}) {
      if (target == kNoIndex || has(target, kMoves)) continue;
      if (scratch_for_unmoved(target) == isa::kNoRegister) {
        leave(function, "has no free register for a jump to code that was left in place");
      }
    }
  }
}

void Plan::make_room(Index pin, Index neighbor) {
  const Function& function = *module.function_of(pin);
  for (Index index = function.begin; index < function.end; ++index) {
    if (!has(index, kKept)) continue;
    concessions_.vacated.insert(function.begin);
    settled_ = false;
    return;
  }
  const bool after_syscall =
      pin > 0 && has(pin - 1, kStays) && listing_[pin - 1].flow == Flow::kSyscall;
  if (after_syscall || (has(neighbor, kStays) && !has(neighbor, kPinned))) {
    concessions_.evicted.insert(after_syscall ? pin - 1 : neighbor);
    settled_ = false;
  } else {
    leave(function, kNoRoom);
  }
}

void Plan::leave(const Function& function, std::string_view reason) {
  concessions_.stay_reasons[module.number_of(function)] = reason;
  settled_ = false;
}

}  // namespace rewritelab::rewriters
