#include "emu/cpu/profile.h"

#include <algorithm>

#include "emu/memory/page_cache.h"

namespace rewritelab::emu {
namespace {

// Code that is made again and again would have no end of blocks.
constexpr size_t kMostAnonymousBlocks = 100'000;

bool is_from_file(const Region& region) {
  return region.pages && !region.pages->host_path().empty();
}

Surroundings nearest_file_below(const AddressSpace& memory, uint64_t address) {
  for (auto at = memory.regions().upper_bound(address); at != memory.regions().begin();) {
    const Region& region = (--at)->second;
    if (is_from_file(region) && (region.protection & PROT_EXEC) != 0)
      return {region.pages->host_path(), region.offset, address - region.start};
  }
  return {};
}

// Where the unbroken run of anonymous mappings begins that holds this address.
uint64_t start_of_run(const AddressSpace& memory, uint64_t address) {
  for (const Region* region = memory.region_at(address); region && !is_from_file(*region);
       region = memory.region_at(address - 1)) {
    address = region->start;
  }
  return address;
}

}  // namespace

Surroundings surroundings_of(AddressSpace& memory, uint64_t address, uint32_t size) {
  constexpr uint64_t kMargin = 64;
  const Region* region = memory.region_at(address);
  if (!region || is_from_file(*region) || (region->protection & PROT_EXEC) == 0) return {};
  const uint64_t first = address - std::min(address - region->start, kMargin);
  Bytes bytes(std::min(address + size + kMargin, region->end) - first);
  bytes.resize(memory.peek(Buffer{first}, bytes));
  Surroundings found = nearest_file_below(memory, address);
  found.lead = address - first;
  found.bytes.assign(bytes.begin(), bytes.end());
  return found;
}

Origin origin_of(const AddressSpace& memory, uint64_t address) {
  const Region* region = memory.region_at(address);
  if (region == nullptr || !is_from_file(*region)) return {"", address};
  return {region->pages->host_path(), region->offset + (address - region->start)};
}

void Profile::count(AddressSpace& memory, uint64_t address, uint32_t size, uint32_t instructions) {
  Origin origin = origin_of(memory, address);
  if (const Region* region = memory.region_at(address);
      origin.module.empty() && region && region->name && region->name->path == "[vdso]") {
    origin = {region->name->path, address - region->start};
  }
  Block block{std::move(origin.module), origin.offset, size, instructions};
  const bool is_anonymous = block.module.empty();
  if (is_anonymous && anonymous_blocks_ < kMostAnonymousBlocks) {
    block.surroundings = surroundings_of(memory, address, size);
  } else if (is_anonymous) {
    const uint64_t start = start_of_run(memory, address);
    block = {"", start, 0, instructions, nearest_file_below(memory, start)};
  }
  const auto [entry, is_new] = executions_.try_emplace(std::move(block));
  anonymous_blocks_ += is_anonymous && is_new ? 1 : 0;
  ++entry->second;
  recent_[slot(address)] = {address, memory.code_version(), &entry->second};
}

}  // namespace rewritelab::emu
