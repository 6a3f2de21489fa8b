#include "emu/cpu/profile.h"

#include "emu/memory/page_cache.h"

namespace rewritelab::emu {

Origin origin_of(const AddressSpace& memory, uint64_t address) {
  const Region* region = memory.region_at(address);
  if (region == nullptr || !region->pages || region->pages->host_path().empty())
    return {"", address};
  return {region->pages->host_path(), region->offset + (address - region->start)};
}

void Profile::count(const AddressSpace& memory, uint64_t address, uint32_t size,
                    uint32_t instructions) {
  Origin origin = origin_of(memory, address);
  if (const Region* region = memory.region_at(address);
      origin.module.empty() && region && region->name && region->name->path == "[vdso]") {
    origin = {region->name->path, address - region->start};
  }
  uint64_t& executions = executions_[{std::move(origin.module), origin.offset, size, instructions}];
  ++executions;
  recent_[slot(address)] = {address, memory.code_version(), &executions};
}

}  // namespace rewritelab::emu
