#include "emu/calls/snapshots.h"

#include <algorithm>
#include <utility>

#include "emu/calls/table.h"
#include "emu/cpu/cpu.h"
#include "emu/kernel/kernel.h"

namespace rewritelab::emu {
namespace {

constexpr uint64_t kLargestWindow = 8192;
constexpr uint64_t kMargin = 64;
constexpr size_t kMostWrites = 16;
constexpr int kMostLooks = 16;
constexpr uint64_t kMostCode = 1 << 20;

bool reads_stdin(const Call& call) {
  return call.row != nullptr && call.arguments[0] == 0 &&
         std::string_view(call.row->name) == "read";
}

Bytes peek(AddressSpace& memory, uint64_t start, uint64_t end) {
  Bytes bytes(end - start);
  bytes.resize(memory.peek(Buffer{start}, bytes));
  return bytes;
}

std::vector<Snapshots::Mapping> mappings_of(const AddressSpace& memory) {
  std::vector<Snapshots::Mapping> mappings;
  for (const auto& [start, region] : memory.regions()) {
    if (region.protection == PROT_NONE) continue;
    mappings.push_back(
        {start, region.end, (region.protection & PROT_EXEC) != 0, origin_of(memory, start)});
  }
  return mappings;
}

}  // namespace

void Snapshots::enter(Thread& thread) {
  if (!reads_stdin(thread.call)) return;
  AddressSpace& memory = thread.memory();
  look_at_code(memory);
  const uint64_t start = thread.call.arguments[1];
  const uint64_t size = thread.call.arguments[2];
  const uint64_t top = thread.kernel.cpu->processor().stack_pointer();
  const Region* region = memory.region_at(top);
  // Single bytes are how commands are read.
  if (size < 2 || region == nullptr || start < top || start >= region->end) return;
  const uint64_t end = start + std::min({size, kLargestWindow, region->end - start});
  reading_[thread.id] = {start, peek(memory, start, end)};
}

void Snapshots::leave(Thread& thread, Result result) {
  auto found = reading_.extract(thread.id);
  if (!found || result <= 0 || thread.exited || !reads_stdin(thread.call)) return;
  AddressSpace& memory = thread.memory();
  Write& write = found.mapped();
  write.before.resize(std::min<size_t>(write.before.size(), result));
  write.after = peek(memory, write.address, write.address + write.before.size());
  // A server that reads a length must not displace what its worker read.
  if (writer_ != memory.identity() && write.after.size() < sizeof(uint64_t)) return;
  if (std::exchange(writer_, memory.identity()) != memory.identity()) writes.clear();
  if (writes.size() == kMostWrites) writes.pop_front();
  writes.push_back(std::move(write));

  const uint64_t top = thread.kernel.cpu->processor().stack_pointer();
  uint64_t end = 0;
  for (const Write& each : writes) end = std::max(end, each.address + each.after.size());
  end = align_up(end, sizeof(uint64_t)) + kMargin;
  const uint64_t start = std::max(align_down(top, sizeof(uint64_t)), end - kLargestWindow);
  if (start < end) stack = {mappings_of(memory), {{start, peek(memory, start, end)}}};
}

void Snapshots::look_at_code(AddressSpace& memory) {
  if (layouts.size() == 2 || looks_ == kMostLooks || code_version_ == memory.code_version()) return;
  code_version_ = memory.code_version();
  ++looks_;
  Picture picture{mappings_of(memory), {}};
  uint64_t room = kMostCode;
  for (const Mapping& mapping : picture.mappings) {
    const uint64_t size = mapping.end - mapping.start;
    if (!mapping.executable || size > room) continue;
    room -= size;
    picture.pieces.push_back({mapping.start, peek(memory, mapping.start, mapping.end)});
  }
  if (layouts.empty() || layouts.front().pieces != picture.pieces)
    layouts.push_back(std::move(picture));
}

}  // namespace rewritelab::emu
