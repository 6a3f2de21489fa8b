// Cuts a listing at the places where a function certainly starts or ends.
//
// Without unwind records or symbols those are only the targets of calls, so a region may hold
// several functions; but no function is ever spread over two.
#pragma once

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// A function as an unwind record or a symbol gives it. Its range is empty if the size is unknown.
struct Description {
  Range code;
  bool fragment = false;
};

struct Region {
  Index begin = 0, end = 0;
  bool described = false;
  bool fragment = false;
  bool among_code = false;  // not described, but calls lead into the gap of which it is a part
  bool jumps_indirectly = false;
  std::vector<Index> table_targets;

  bool holds(Index index) const { return index >= begin && index < end; }
};

const Region& region_of(const std::vector<Region>& regions, Index index);

std::vector<Region> cut_into_regions(const Listing& listing, std::vector<Description> descriptions);

}  // namespace rewritelab::rewriters
