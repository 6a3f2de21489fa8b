#include "rewriters/analysis/reachability.h"

#include <unordered_set>

namespace rewritelab::rewriters {
namespace {

// Data hardly ever decodes to so many instructions that all end in a return.
constexpr size_t kConvincingLength = 6;
// Far from known code it takes more, unless it starts with the marker of a branch target.
constexpr size_t kConvincingAlone = 64;

class Explorer {
 public:
  Explorer(Listing& listing, const std::vector<Region>& regions)
      : listing_(listing), regions_(regions), dispatches_(regions.size()) {}

  void reach(Index start) {
    std::vector<Index> pending{start};
    while (!pending.empty()) {
      Index index = pending.back();
      pending.pop_back();
      for (; index != kNoIndex && !listing_[index].has(kReached); index = successor(index)) {
        Slot& slot = listing_[index];
        slot.marks |= kReached;
        if (slot.target != kNoIndex) {
          listing_[slot.target].marks |= slot.flow == Flow::kCall ? kCalled : kBranchTarget;
          pending.push_back(slot.target);
        }
        if (slot.flow != Flow::kIndirectJump) continue;
        const Region& region = region_of(index);
        if (dispatches(region)) continue;
        dispatches_[&region - regions_.data()] = true;
        // An entry for another region may be a misreading, so there it is only a pointer.
        for (const Index target : region.table_targets) {
          if (region.holds(target)) pending.push_back(target);
        }
      }
    }
  }

  // Tries what only pointers or computed jumps lead to. True if that found more code.
  bool speculate() {
    bool found = false;
    for (const Region& region : regions_) {
      for (Index index = region.begin; index < region.end; ++index) {
        if (listing_[index].has(kReached) || !is_candidate(region, index)) continue;
        if (!behaves_like_code(region, index)) continue;
        reach(index);
        found = true;
      }
    }
    return found;
  }

 private:
  const Region& region_of(Index index) const { return rewriters::region_of(regions_, index); }
  bool dispatches(const Region& region) const { return dispatches_[&region - regions_.data()]; }

  // After a call that may never return, anything can follow.
  Index successor(Index index) const {
    const Slot& slot = listing_[index];
    const Index next = listing_.next(index);
    if (!slot.falls_through() || next == kNoIndex) return kNoIndex;
    if (!slot.may_not_return()) return next;
    const Region& region = region_of(index);
    const Index after = listing_.skip_padding(next);
    if (!region.holds(after)) return kNoIndex;
    for (Index at = next; at <= after; ++at) {
      if (listing_[at].has(kData | kSuspect)) return kNoIndex;
      if (!region.described && listing_[at].has(kAddressTaken)) return kNoIndex;
    }
    return next;
  }

  // A case of a switch whose table we have not read.
  bool may_be_case(const Region& region, Index index) const {
    const Slot& slot = listing_[index];
    return listing_.architecture.jump_fits_anywhere && dispatches(region) && !slot.has(kPadding) &&
           index > region.begin && (!slot.has(kAddressTaken) || slot.has(kComputed)) &&
           listing_[index - 1].has(kReached | kPadding);
  }

  bool is_candidate(const Region& region, Index index) const {
    return listing_[index].has(kAddressTaken | kLabel | kCalled) || may_be_case(region, index);
  }

  bool behaves_like_code(const Region& region, Index start) const {
    const bool is_case = may_be_case(region, start);
    const bool is_label = dispatches(region) || region.fragment;
    bool returns = false, joins = false, calls = false, dispatching = false;
    std::unordered_set<Index> seen;
    std::vector<Index> pending{start};
    while (!pending.empty()) {
      const Index index = pending.back();
      pending.pop_back();
      const Slot& slot = listing_[index];
      if (slot.has(kReached)) {
        joins |= region.holds(index) && index != region.begin;
        continue;
      }
      if (!seen.insert(index).second) continue;
      if (slot.has(kSuspect | kData) || (index == start && slot.flow == Flow::kTrap)) return false;
      returns |= slot.flow == Flow::kReturn;
      dispatching |= slot.flow == Flow::kIndirectJump;
      if (isa::has_target(slot.flow)) {
        if (slot.target == kNoIndex) return false;
        const bool to_function =
            slot.flow != Flow::kBranch && region_of(slot.target).begin == slot.target;
        calls |= to_function;
        if (slot.flow != Flow::kCall && !to_function) pending.push_back(slot.target);
      }
      if (slot.falls_through() && slot.has(kLast) && !slot.may_not_return()) return false;
      if (const Index next = successor(index); next != kNoIndex) pending.push_back(next);
    }
    if (calls || (is_label && joins)) return true;
    // In a fixed-address file, any number may happen to be a return address.
    const bool is_return_site =
        start > 0 && listing_[start - 1].has(kReached) && isa::is_call(listing_[start - 1].flow);
    if (is_return_site && joins && seen.size() >= kConvincingLength) return true;
    if (is_case || (is_label && region.described)) return returns || dispatching;
    const bool plausible = region.among_code || listing_.decode(start).marker;
    return (returns || dispatching) &&
           seen.size() >= (plausible ? kConvincingLength : kConvincingAlone);
  }

  Listing& listing_;
  const std::vector<Region>& regions_;
  std::vector<bool> dispatches_;  // by region: an indirect jump in it has been reached
};

}  // namespace

void mark_reached(Listing& listing, const std::vector<Region>& regions,
                  const std::vector<uint64_t>& known_code) {
  // Each round can only confirm labels that join what the last one found; a few find nearly all.
  constexpr int kRounds = 4;
  Explorer explorer(listing, regions);
  for (const uint64_t address : known_code) explorer.reach(listing.find(address));
  for (int round = 0; round < kRounds && explorer.speculate(); ++round) {
  }
}

bool spins_at(const Listing& listing, Index site) {
  constexpr Index kLongest = 3;
  Index index = site;
  while (index != kNoIndex && index - site < kLongest && listing[index].flow == Flow::kNext) {
    index = listing.next(index);
  }
  return index != kNoIndex && listing[index].flow == Flow::kJump && listing[index].target == site;
}

void mark_dead_ends(Listing& listing) {
  constexpr int kMostPasses = 64;
  std::vector<bool> can_return(listing.size());
  const auto returns = [&](Index index) { return index == kNoIndex || can_return[index]; };
  bool changed = true;
  for (int pass = 0; changed; ++pass) {
    if (pass == kMostPasses) return;
    changed = false;
    for (Index index = listing.size(); index-- > 0;) {
      const Slot& slot = listing[index];
      if (can_return[index] || !slot.has(kReached)) continue;
      const Index next = listing.next(index);
      const bool onward = slot.falls_through() && next != kNoIndex && can_return[next];
      switch (slot.flow) {
        case Flow::kReturn:
        case Flow::kIndirectJump:
        case Flow::kInvalid: can_return[index] = true; break;
        case Flow::kCall:
          can_return[index] = returns(slot.target) && (onward || spins_at(listing, next));
          break;
        case Flow::kBranch:
        case Flow::kJump: can_return[index] = onward || returns(slot.target); break;
        default: can_return[index] = onward;
      }
      changed |= can_return[index];
    }
  }
  for (Index index = 0; index < listing.size(); ++index) {
    Slot& slot = listing[index];
    if (slot.has(kReached) && slot.flow == Flow::kCall && !returns(slot.target))
      slot.marks |= kDeadEnd;
  }
}

}  // namespace rewritelab::rewriters
