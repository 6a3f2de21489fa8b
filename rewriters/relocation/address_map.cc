#include "rewriters/relocation/address_map.h"

#include <algorithm>

namespace rewritelab::rewriters {

void AddressMap::set_depth(isa::Assembler& out, int32_t depth) {
  for (const auto& [label, more] : out.take_stack_notes()) {
    notes_.push_back(
        {static_cast<uint32_t>(label), notes_.back().original, static_cast<int16_t>(depth_ + more),
         notes_.back().kind == MAP_JUMP ? uint16_t{MAP_JUMP} : uint16_t{MAP_INSERTED}});
  }
  depth_ = depth;
}

void AddressMap::note(isa::Assembler& out, map_kind kind, uint64_t original) {
  set_depth(out, depth_);
  notes_.push_back({static_cast<uint32_t>(out.here()),
                    static_cast<uint32_t>(original - image_base_), static_cast<int16_t>(depth_),
                    static_cast<uint16_t>(kind)});
}

void AddressMap::note_jump(uint64_t address, size_t size, uint64_t original) {
  const auto offset = static_cast<uint32_t>(address - image_base_);
  jumps_.push_back({offset, static_cast<uint32_t>(original - image_base_), 0, MAP_JUMP});
  jumps_.push_back({static_cast<uint32_t>(offset + size), 0, 0, MAP_ORIGINAL});
}

Bytes AddressMap::finish(const isa::Assembler& out) {
  std::ranges::sort(jumps_, {},
                    [](const map_entry& entry) { return std::pair(entry.address, entry.kind); });
  Bytes table;
  table.reserve((jumps_.size() + notes_.size()) * sizeof(map_entry));
  uint32_t previous = UINT32_MAX;
  const auto add = [&](const map_entry& entry) {
    if (entry.address == previous) table.resize(table.size() - sizeof entry);  // it covers nothing
    append(table, entry);
    previous = entry.address;
  };
  for (const map_entry& entry : jumps_) add(entry);
  for (map_entry entry : notes_) {
    entry.address = out.address_of(static_cast<isa::Label>(entry.address)) - image_base_;
    add(entry);
  }
  return table;
}

}  // namespace rewritelab::rewriters
