#include "rewriters/analysis/regions.h"

#include <algorithm>

namespace rewritelab::rewriters {
namespace {

// Assembly may call a label in the middle of its own straight code, which starts no function.
bool starts_function(const Listing& listing, Index index) {
  if (!listing[index].has(kCalled)) return false;
  Index before = index - 1;
  while (before > 0 && listing[before].has(kPadding)) --before;
  return listing.is_orphan(index) || listing[before].may_not_return() ||
         listing[before].flow == Flow::kSyscall;
}

void cut_gap(const Listing& listing, Index begin, Index end, std::vector<Region>& regions) {
  if (begin >= end) return;
  const size_t first = regions.size();
  bool called = false;
  for (Index index = begin; index < end; ++index) {
    called |= listing[index].has(kCalled);
    if (index == begin || listing[index - 1].has(kLast) || starts_function(listing, index)) {
      regions.push_back({.begin = index});
    }
    regions.back().end = index + 1;
  }
  for (size_t i = first; i < regions.size(); ++i) regions[i].among_code = called;
}

}  // namespace

const Region& region_of(const std::vector<Region>& regions, Index index) {
  return std::ranges::upper_bound(regions, index, {}, &Region::begin)[-1];
}

std::vector<Region> cut_into_regions(const Listing& listing,
                                     std::vector<Description> descriptions) {
  // Of those that start together, the longest counts.
  std::ranges::stable_sort(descriptions, [](const Description& a, const Description& b) {
    return a.code.begin != b.code.begin ? a.code.begin < b.code.begin : a.code.end > b.code.end;
  });
  std::vector<Region> regions;
  Index done = 0;
  for (const Description& description : descriptions) {
    const Index begin = listing.find(description.code.begin);
    if (begin == kNoIndex || begin < done || description.code.end <= description.code.begin)
      continue;
    cut_gap(listing, done, begin, regions);
    done = begin + 1;
    while (!listing[done - 1].has(kLast) && listing.address(done) < description.code.end) ++done;
    regions.push_back(
        {.begin = begin, .end = done, .described = true, .fragment = description.fragment});
  }
  cut_gap(listing, done, listing.size(), regions);

  for (Region& region : regions) {
    for (Index index = region.begin; index < region.end; ++index) {
      region.jumps_indirectly |= listing[index].flow == Flow::kIndirectJump;
    }
  }
  return regions;
}

}  // namespace rewritelab::rewriters
