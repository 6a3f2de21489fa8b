#include "emu/memory/free_ranges.h"

#include <algorithm>

namespace rewritelab::emu {

void FreeRanges::take(uint64_t start, uint64_t end) {
  const auto gap = std::prev(gaps_.upper_bound(start));
  if (gap->second > end) gaps_.emplace_hint(std::next(gap), end, gap->second);
  if (gap->first < start) {
    gap->second = start;
  } else {
    gaps_.erase(gap);
  }
}

void FreeRanges::give(uint64_t start, uint64_t end) {
  auto next = gaps_.lower_bound(end);
  if (next != gaps_.end() && next->first == end) {
    end = next->second;
    next = gaps_.erase(next);
  }
  if (next != gaps_.begin() && std::prev(next)->second == start) {
    start = std::prev(next)->first;
    std::prev(next)->second = end;
  } else {
    gaps_.emplace_hint(next, start, end);
  }
  if (end - start >= crowded_.size && start < crowded_.below) {
    crowded_.above = std::max(crowded_.above, std::min(end, crowded_.below));
  }
}

uint64_t FreeRanges::find(uint64_t size, uint64_t lowest, uint64_t highest) {
  const uint64_t top =
      size >= crowded_.size && highest == crowded_.below ? crowded_.above : highest;
  int passed = 0;
  for (auto gap = std::make_reverse_iterator(gaps_.lower_bound(top)); gap != gaps_.rend(); ++gap) {
    const uint64_t start = std::max(gap->first, lowest);
    const uint64_t end = std::min(gap->second, highest);
    if (end <= lowest) break;
    if (end - start >= size) {
      constexpr int kWorthRemembering = 8;
      if (passed >= kWorthRemembering) crowded_ = {size, end, highest};
      return end - size;
    }
    ++passed;
  }
  return 0;
}

}  // namespace rewritelab::emu
