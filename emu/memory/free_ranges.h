// The gaps between an address space's regions, so that finding room does not walk the regions.
#pragma once

#include <cstdint>
#include <map>

namespace rewritelab::emu {

class FreeRanges {
 public:
  // The range must be wholly free.
  void take(uint64_t start, uint64_t end);
  // The range must be wholly taken.
  void give(uint64_t start, uint64_t end);
  // The start of the highest free range of this size within the bounds, or 0.
  uint64_t find(uint64_t size, uint64_t lowest, uint64_t highest);

 private:
  std::map<uint64_t, uint64_t> gaps_ = {{0, ~uint64_t{0}}};  // from start to end
  // What an earlier search learned, so that many small holes are passed over only once: between
  // `above` and `below`, no gap has room for `size`.
  struct {
    uint64_t size = ~uint64_t{0};
    uint64_t above = 0;
    uint64_t below = 0;
  } crowded_;
};

}  // namespace rewritelab::emu
