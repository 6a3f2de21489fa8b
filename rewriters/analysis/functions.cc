#include "rewriters/analysis/functions.h"

#include <algorithm>

namespace rewritelab::rewriters {
namespace {

bool is_filler(const Slot& slot) { return slot.has(kPadding) && !slot.has(kReached); }

// Whether control comes to this slot only from afar.
bool stands_apart(const Listing& listing, Index index) {
  const Slot& before = listing[index - 1];
  if (before.has(kSuspect)) return listing[index].has(kReached);
  if (listing.is_orphan(index)) return true;
  return is_filler(before) || (before.may_not_return() && listing[index].has(kAddressTaken));
}

// For each slot of the region, how many of its branches pass over the gap before that slot.
std::vector<int> count_crossings(const Listing& listing, const Region& region) {
  std::vector<int> crossings(region.end - region.begin + 1);
  for (Index index = region.begin; index < region.end; ++index) {
    const Slot& slot = listing[index];
    if (slot.flow == Flow::kCall || !region.holds(slot.target)) continue;
    const bool tail_call = slot.flow == Flow::kJump &&
                           listing[slot.target].has(kCalled | kAddressTaken) &&
                           listing.is_orphan(slot.target);
    if (tail_call) continue;
    ++crossings[std::min(index, slot.target) + 1 - region.begin];
    --crossings[std::max(index, slot.target) + 1 - region.begin];
  }
  for (size_t i = 1; i < crossings.size(); ++i) crossings[i] += crossings[i - 1];
  return crossings;
}

void cut_undescribed(const Listing& listing, const Region& region, std::vector<Index>& cuts) {
  const std::vector<int> crossings = count_crossings(listing, region);
  for (Index index = region.begin; index < region.end; ++index) {
    const Slot& slot = listing[index];
    if (index > region.begin && !is_filler(slot) && crossings[index - region.begin] == 0 &&
        stands_apart(listing, index)) {
      cuts.push_back(index);
    }
    // Any of the rest may be its cases.
    if (slot.flow == Flow::kIndirectJump && slot.has(kReached) &&
        !listing.follows_epilogue(index)) {
      // Cases can stand before their jump too.
      for (const Index target : region.table_targets) {
        while (region.holds(target) && cuts.size() > 1 && cuts.back() >= target &&
               !listing[cuts.back()].has(kAddressTaken)) {
          cuts.pop_back();
        }
      }
      return;
    }
  }
}

Function make_function(const Listing& listing, const Region& region, Index begin, Index end) {
  Function function{begin, end, region.described, region.fragment};
  bool computed = false;
  for (Index index = begin; index < end; ++index) {
    const Slot& slot = listing[index];
    if (!slot.has(kReached)) continue;
    computed |= slot.has(kComputed);
    if (slot.flow != Flow::kIndirectJump) continue;
    function.jumps_indirectly = true;
    computed |= !listing.follows_epilogue(index);
  }
  function.open = computed && listing.architecture.jump_fits_anywhere;
  if (function.jumps_indirectly) function.table_targets = region.table_targets;
  return function;
}

}  // namespace

std::vector<Function> cut_into_functions(Listing& listing, const std::vector<Region>& regions) {
  std::vector<Function> functions;
  for (const Region& region : regions) {
    std::vector<Index> cuts{region.begin};
    if (!region.described) cut_undescribed(listing, region, cuts);
    cuts.push_back(region.end);
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      Index begin = cuts[i], end = cuts[i + 1];
      while (begin < end && is_filler(listing[begin])) ++begin;
      while (begin < end && is_filler(listing[end - 1])) --end;
      if (begin == end) continue;
      listing[begin].marks |= kStart;
      functions.push_back(make_function(listing, region, begin, end));
    }
  }
  return functions;
}

}  // namespace rewritelab::rewriters
