// The half of AddressSpace that deals in regions. Like the kernel it joins neighbors that are
// alike, since guests can count their mappings and run out of them.
#include <utility>

#include "emu/memory/address_space.h"

namespace rewritelab::emu {
namespace {

bool continues(const Region& low, const Region& high) {
  return low.end == high.start && low.protection == high.protection && low.shared == high.shared &&
         low.may_write == high.may_write && low.omit_from_fork == high.omit_from_fork &&
         low.wipe_on_fork == high.wipe_on_fork && low.pages == high.pages &&
         (low.pages ? low.offset + (low.end - low.start) == high.offset : low.name == high.name);
}

}  // namespace

const Region* AddressSpace::region_at(uint64_t address) const {
  if (last_region_ != nullptr && last_region_->start <= address && address < last_region_->end) {
    return last_region_;
  }
  const auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return nullptr;
  const Region& region = std::prev(after)->second;
  return address < region.end ? last_region_ = &region : nullptr;
}

void AddressSpace::split(uint64_t address) {
  const Region* found = region_at(address);
  if (found == nullptr || found->start == address) return;
  Region high = *found;
  high.start = address;
  if (high.pages) high.offset += address - found->start;
  regions_.at(found->start).end = address;
  regions_.emplace(address, std::move(high));
}

void AddressSpace::merge(uint64_t address) {
  const auto high = regions_.find(address);
  if (high == regions_.end() || high == regions_.begin()) return;
  Region& low = std::prev(high)->second;
  if (!continues(low, high->second)) return;
  low.end = high->second.end;
  regions_.erase(high);
  last_region_ = nullptr;
}

AddressSpace::Regions::iterator AddressSpace::isolate(uint64_t start, uint64_t end) {
  split(start);
  split(end);
  const auto first = regions_.lower_bound(start);
  for (auto at = first; at != regions_.end() && at->first < end; ++at) {
    if (at->second.protection & PROT_EXEC) code_version_ = ++last_serial_;
  }
  return first;
}

void AddressSpace::finish_modifying(uint64_t start, uint64_t end) {
  for (uint64_t at = start; at < end;) {
    const Region& region = *region_at(at);
    if (region.protection & PROT_EXEC) code_version_ = ++last_serial_;
    merge(std::exchange(at, region.end));
  }
  merge(end);
  frames_.forget_range(start, end);
}

void AddressSpace::map(Region region) {
  const uint64_t start = region.start;
  const uint64_t end = region.end;
  if (!is_free(start, end)) unmap(start, end);
  if (region.protection & PROT_EXEC) code_version_ = ++last_serial_;
  free_.take(start, end);
  regions_.emplace(start, std::move(region));
  merge(start);
  merge(end);
}

void AddressSpace::unmap(uint64_t start, uint64_t end) {
  auto at = isolate(start, end);
  while (at != regions_.end() && at->first < end) {
    free_.give(at->first, at->second.end);
    at = regions_.erase(at);
  }
  last_region_ = nullptr;
  discard(start, end);
}

bool AddressSpace::is_free(uint64_t start, uint64_t end) const {
  const auto after = regions_.lower_bound(end);
  return after == regions_.begin() || std::prev(after)->second.end <= start;
}

bool AddressSpace::is_mapped(uint64_t start, uint64_t end) const {
  while (start < end) {
    const Region* region = region_at(start);
    if (region == nullptr) return false;
    start = region->end;
  }
  return true;
}

}  // namespace rewritelab::emu
