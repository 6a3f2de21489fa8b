#include "rewriters/canary/coverage.h"

#include <algorithm>

namespace rewritelab::rewriters::canary {
namespace {

constexpr std::string_view kEnteredAside = "can be entered other than by a call to its start";

// Both go by the instructions alone, so that they hold where a survey gave up.
bool has_frame(const Listing& listing, const Evaluator& evaluator, const Function& function) {
  const Register sp = listing.architecture.stack_pointer;
  for (Index index = function.begin; index < function.end; ++index) {
    const Step step = evaluator.step(listing.decode(index));
    const Instruction& instruction = step.instruction;
    const bool has_own_link = isa::is_call(instruction.flow) &&
                              instruction.destination != listing.architecture.link_register;
    const bool points_below = (step.use.base == sp && step.use.offset < 0) ||
                              (instruction.source == sp && instruction.immediate < 0) ||
                              (instruction.source == sp && step.use.addend < 0);
    if (instruction.stack_change < 0 || (instruction.writes & isa::set_of(sp)) != 0 ||
        points_below || has_own_link) {
      return true;
    }
  }
  return false;
}

bool runs_off_end(const Listing& listing, const Function& function) {
  Index last = function.end - 1;
  while (last > function.begin && listing[last].has(kPadding) &&
         !listing[last].has(kBranchTarget | kCalled | kAddressTaken | kLabel)) {
    --last;
  }
  return listing[last].falls_through() && !listing[last].may_not_return();
}

bool has_way_out(const Listing& listing, const Function& function) {
  for (Index index = function.begin; index < function.end; ++index) {
    const Slot& slot = listing[index];
    const bool jumps = slot.flow == Flow::kJump || slot.flow == Flow::kBranch;
    if (slot.flow == Flow::kReturn || slot.flow == Flow::kIndirectJump ||
        (jumps && !function.holds(slot.target))) {
      return true;
    }
  }
  return runs_off_end(listing, function);
}

}  // namespace

Coverage::Coverage(const Module& module)
    : module_(module),
      listing_(module.listing),
      around_(module),
      roles_(listing_.size()),
      surveys_(module.functions.size()),
      owners_(surveys_.size(), kNobody),
      needs_(surveys_.size()) {
  for (const Function& function : module.functions) {
    if (function.fragment || !listing_[function.begin].has(kReached)) continue;
    const size_t number = module.number_of(function);
    Survey& own = surveys_[number] = survey(around_, function);
    // A PLT pushes only what the loader takes off again.
    needs_[number] = has_way_out(listing_, function) &&
                     !listing_.is_linkage(listing_.address(function.begin)) &&
                     std::ranges::any_of(own.parts, [&](const Function* part) {
                       return has_frame(listing_, around_.evaluator, *part);
                     });
    for (const Function* part : own.parts) {
      size_t& owner = owners_[module.number_of(*part)];
      if (owner != kNobody) own.obstacle = surveys_[owner].obstacle = kEnteredAside;
      owner = number;
    }
    for (const Index index : own.exits) roles_[index] = kExit;
    for (const Index index : own.crossings) roles_[index] = kCrossing;
    for (const Index index : own.restarts) roles_[index] = kRestart;
  }
}

size_t Coverage::owner_at(Index index) const {
  const Function* function = index == kNoIndex ? nullptr : module_.function_of(index);
  return function == nullptr ? kNobody : owners_[module_.number_of(*function)];
}

void Coverage::object(size_t owner, std::string_view reason) {
  if (owner != kNobody && obstacles_[owner].empty()) obstacles_[owner] = reason;
}

void Coverage::reconsider(const Frames& frames) {
  obstacles_.clear();
  for (const Survey& each : surveys_) obstacles_.push_back(each.obstacle);
  for (size_t owner = 0; owner < surveys_.size(); ++owner) check_callees(owner);
  check_edges(frames);
}

void Coverage::stays_in_place(const Function& function) {
  object(owners_[module_.number_of(function)], "has a part that was left in place");
}

// Code that a compiler has outlined works on its caller's frame, and on the arguments above that.
void Coverage::check_callees(size_t owner) {
  for (const auto [target, height] : surveys_[owner].calls) {
    const size_t callee = owner_at(target);
    if (callee != kNobody && int64_t{height} + surveys_[callee].highest >= 0) {
      object(owner, "calls code that reaches across its frame");
    }
  }
}

// `enters` says whether the edge runs the code that passes put at entries.
void Coverage::check_edge(Index from, Index to, bool enters) {
  const size_t owner = owner_at(to);
  if (owner == kNobody) return;
  const bool is_start = to == module_.functions[owner].begin;
  if (owner_at(from) == owner && listing_[from].has(kReached)) {
    if (enters && listing_[from].flow != Flow::kCall) object(owner, kEnteredAside);
  } else if (!is_start || !enters) {
    object(owner, kEnteredAside);
  }
}

void Coverage::check_edges(const Frames& frames) {
  for (const Function& function : module_.functions) {
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing_[index];
      if (!slot.has(kReached)) continue;
      const uint8_t role = frames.roles[index];
      if (slot.target != kNoIndex) {
        check_edge(index, slot.target,
                   slot.flow == Flow::kCall || (role & Frames::kEntersFunction) != 0);
      }
      if (slot.flow == Flow::kCall &&
          listing_.decode(index).destination != listing_.architecture.link_register) {
        object(owner_at(slot.target), "is called outside the calling convention");
      }
      // A shadow stack would look at the return address while the block is in the way.
      if ((role & Frames::kExposedExit) != 0 && roles_[index] != kExit) {
        object(owner_at(index), "has a jump that may or may not be a tail call");
      }
      if (index + 1 == function.end && runs_off_end(listing_, function)) {
        check_edge(index, listing_.skip_padding(listing_.next(index)),
                   (role & Frames::kFallsIntoEntry) != 0);
      }
    }
    // The tables of a part that is cold, or has no frame, may really lead into another function.
    const size_t owner = owners_[module_.number_of(function)];
    for (const Index target : function.table_targets) {
      const size_t other = owner_at(target);
      if (other == kNobody || other == owner || target == module_.functions[other].begin) continue;
      if (owner == kNobody || !needs_[owner]) object(other, kEnteredAside);
      if (!needs_[other]) object(owner, kEnteredAside);
    }
  }
  for (const StrayEdge& edge : module_.stray_edges) {
    const size_t owner = owner_at(edge.target);
    if (owner != kNobody && edge.from_entry && edge.target != module_.functions[owner].begin) {
      object(owner, kEnteredAside);
    }
  }
}

bool Coverage::has_block(const Function& function) const {
  const size_t owner = owners_[module_.number_of(function)];
  return owner != kNobody && needs_[owner] && obstacles_[owner].empty();
}

bool Coverage::is_entry(Index index) const {
  const Function& function = *module_.function_of(index);
  return index == function.begin && !function.fragment && has_block(function);
}

Coverage::Role Coverage::role(Index index) const {
  return roles_[index] != kNone && has_block(*module_.function_of(index)) ? roles_[index] : kNone;
}

std::string_view Coverage::gap(const Function& function) const {
  const size_t owner = owners_[module_.number_of(function)];
  if (owner == kNobody) return "is a part of a function that has no canary";
  return needs_[owner] ? obstacles_[owner] : std::string_view{};
}

}  // namespace rewritelab::rewriters::canary
