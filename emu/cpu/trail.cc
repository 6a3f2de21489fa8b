#include "emu/cpu/trail.h"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "emu/memory/page_cache.h"

namespace rewritelab::emu {

Extents::Stretch Extents::stretch_at(const Origin& place) {
  const auto [known, is_new] = real_paths_.try_emplace(place.module);
  if (char path[PATH_MAX]; is_new && realpath(place.module.c_str(), path)) known->second = path;
  Stretch outside{0, ~uint64_t{0}, false, &known->first};
  for (const Options::Extent& extent : extents_) {
    if (extent.module != known->second) continue;
    if (extent.end <= place.offset) {
      outside.begin = std::max(outside.begin, extent.end);
    } else if (extent.begin > place.offset) {
      outside.end = std::min(outside.end, extent.begin);
    } else {
      return {extent.begin, extent.end, true, &known->first};
    }
  }
  return outside;
}

void Trail::enter_handler(uint64_t stack) {
  constexpr size_t kDeepest = 16;  // a handler that is left by longjmp never gives its entry back
  if (interrupted_.size() == kDeepest) interrupted_.erase(interrupted_.begin());
  interrupted_.emplace_back(stack, steps_);
}

void Trail::leave_handler(uint64_t stack) {
  for (size_t i = interrupted_.size(); i-- > 0;) {
    if (interrupted_[i].first != stack) continue;
    steps_ = interrupted_[i].second;
    return interrupted_.resize(i);
  }
}

Relays::Known Relays::classify(const AddressSpace& memory, uint64_t address) {
  const Region* region = memory.region_at(address);
  if (region == nullptr) return {};
  const Origin origin = origin_of(memory, address);
  if (origin.module.empty())
    return {memory.code_version(), region->start, region->end - region->start};
  const Extents::Stretch stretch = extents_.stretch_at(origin);
  const uint64_t before = std::min(address - region->start, origin.offset - stretch.begin);
  const uint64_t after = std::min(region->end - address, stretch.end - origin.offset);
  return {.code_version = memory.code_version(),
          .begin = address - before,
          .size = before + after,
          .module = stretch.module,
          .offset = origin.offset - before,
          .is_relay = stretch.inside};
}

std::optional<Origin> Relays::replaced_call(const Trail& trail, AddressSpace& memory) {
  for (const Trail::Block block : trail.steps_.outside) {
    if (auto found = replaced_call(block, memory)) return found;
  }
  return std::nullopt;
}

std::optional<Origin> Relays::replaced_call(Trail::Block block, AddressSpace& memory) {
  // The jump that ends the block may stand for some instructions before the call, too.
  constexpr uint64_t kLongestJump = 8, kReach = 32;
  const uint64_t start = block.address + block.size - std::min<uint64_t>(block.size, kLongestJump);
  Origin origin = origin_of(memory, start);
  if (origin.module.empty()) return std::nullopt;
  std::array<uint8_t, kReach> stored{}, present{};
  memory.region_at(start)->pages->contents()->read(origin.offset, stored);
  const size_t size = memory.peek(Buffer{start}, present);
  for (size_t at = 0; at + call_.size() <= size; at += alignment_) {
    if (std::equal(call_.begin(), call_.end(), &stored[at]) &&
        !std::equal(call_.begin(), call_.end(), &present[at]))
      return Origin{std::move(origin.module), origin.offset + at};
  }
  return std::nullopt;
}

}  // namespace rewritelab::emu
