#include "rewriters/call_policy/routines.h"

#include <algorithm>

namespace rewritelab::rewriters {
namespace {

bool continues(const Listing& listing, const Routine& last, Index index) {
  const Slot& before = listing[last.end - 1];
  return !listing[index].has(kCalled | kAddressTaken) && before.has(kReached) &&
         before.falls_through() && !before.may_not_return() &&
         listing.skip_padding(listing.next(last.end - 1)) == listing.skip_padding(index);
}

}  // namespace

Routines::Routines(const Module& module) : side_entries_(module.listing.size()) {
  const Listing& listing = module.listing;
  for (const Function& function : module.functions) {
    const bool is_plt = listing.is_linkage(listing.address(function.begin));
    const size_t first = empty() ? 0 : size() - 1;
    bool is_open = function.open;
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing[index];
      is_open |= function.jumps_indirectly && slot.has(kComputed);
      const bool starts = index == function.begin ? empty() || !continues(listing, back(), index)
                          : is_plt                ? !slot.has(kPadding) && listing.is_orphan(index)
                                                  : module.may_be_entry(index);
      if (starts) push_back({index, index, &function, is_plt});
      back().end = index + 1;
    }
    for (size_t number = first; is_open && number < size(); ++number) {
      if ((*this)[number].end > function.begin) (*this)[number].is_open = true;
    }
  }
  for (const Routine& routine : *this) {
    for (Index index = routine.begin; index < routine.end; ++index) {
      const Slot& slot = listing[index];
      if (slot.target == kNoIndex) continue;
      if (slot.flow == Flow::kCall || !routine.holds(slot.target))
        side_entries_[slot.target] = true;
    }
  }
}

uint32_t Routines::holding(Index index) const {
  const auto after = std::ranges::upper_bound(*this, index, {}, &Routine::begin);
  return after != begin() && after[-1].holds(index) ? after - begin() - 1 : kNoRoutine;
}

}  // namespace rewritelab::rewriters
