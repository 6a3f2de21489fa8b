#include "rewriters/analysis/jump_tables.h"

#include <algorithm>
#include <set>

namespace rewritelab::rewriters {
namespace {

constexpr size_t kLongestTable = 1 << 16;
// Compilers reach an array from an anchor up to this far before it.
constexpr uint64_t kAnchorReach = 4096;
// Away from an anchor, so many entries in a row tell a table from small numbers.
constexpr size_t kConvincingRun = 6;

struct Table {
  enum class Format : uint8_t { kFromTable32, kAbsolute32, kAbsolute64 };
  uint64_t address;
  Format format;
};

// The addresses that a region forms.
struct Formed {
  std::set<uint64_t> certain;
  std::set<uint64_t> possible;  // these too, and each high part with each low part
};

Formed addresses_formed(const Listing& listing, const Region& region) {
  Formed formed;
  std::array<std::set<uint64_t>, 32> high_parts;
  std::vector<std::pair<Register, int64_t>> low_parts;
  for (Index index = region.begin; index < region.end; ++index) {
    const Instruction instruction = listing.decode(index);
    if (instruction.access != 0) formed.certain.insert(instruction.access);
    if (instruction.operation == Operation::kConstant &&
        (instruction.pc_relative || !listing.elf.position_independent())) {
      formed.certain.insert(instruction.immediate);
    } else if (instruction.operation == Operation::kHighPart) {
      high_parts[instruction.destination].insert(instruction.immediate);
    } else if (instruction.operation == Operation::kAddImmediate && instruction.source < 32) {
      const auto high = high_parts[instruction.source].empty()
                            ? std::nullopt
                            : listing.constant_before(index, instruction.source);
      if (high) {
        formed.certain.insert(*high + static_cast<uint64_t>(instruction.immediate));
      } else {
        low_parts.emplace_back(instruction.source, instruction.immediate);
      }
    }
    // An indexed load may take the low part itself.
    for (isa::RegisterSet rest = instruction.pointers; rest != 0; rest &= rest - 1) {
      const Index writer = listing.last_write(index, std::countr_zero(rest));
      if (writer == kNoIndex || instruction.immediate == 0) continue;
      const Instruction sum = listing.decode(writer);
      if (sum.operation != Operation::kAdd) continue;
      for (const Register operand : {sum.source, sum.second}) {
        if (operand < 32) low_parts.emplace_back(operand, instruction.immediate);
      }
    }
  }
  formed.possible = formed.certain;
  for (const auto& [number, low] : low_parts) {
    for (const uint64_t high : high_parts[number]) formed.possible.insert(high + low);
  }
  return formed;
}

class TableFinder {
 public:
  explicit TableFinder(Listing& listing) : listing_(listing) {}

  // Every region's tables must be known before any is read, since each ends where the next starts.
  std::vector<Table> locate(const Region& region, const Formed& formed) {
    using enum Table::Format;
    std::vector<Table> tables;
    for (const uint64_t address : formed.possible) {
      for (const Table::Format format : {kFromTable32, kAbsolute32, kAbsolute64}) {
        if (format != kFromTable32 && listing_.elf.position_independent()) break;
        const std::vector<Index> entries = read({address, format}, region, UINT64_MAX, true);
        if (entries.empty() || !region.holds(entries.back())) continue;
        tables.push_back({address, format});
        if (formed.certain.contains(address)) starts_.insert(address);
      }
    }
    return tables;
  }

  void read_all(const std::vector<Table>& tables, Region& region) {
    for (const Table& table : tables) {
      const auto next = starts_.upper_bound(table.address);
      const uint64_t end = next == starts_.end() ? UINT64_MAX : *next;
      for (const Index target : read(table, region, end, false)) {
        // An absolute entry for another function is an ordinary pointer, and already marked.
        if (table.format == Table::Format::kFromTable32 || region.holds(target))
          add(region, target);
      }
      listing_.mark(table.address, kData);
    }
  }

  // Tables of differences between labels, as in glibc's printf. True if `base` has one.
  bool read_differences(uint64_t base, const Formed& formed, Region& region) {
    const Range code{listing_.address(region.begin), listing_.end(region.end - 1)};
    bool found = false;
    uint64_t scanned = 0;
    for (const uint64_t anchor : formed.possible) {
      if (anchor % 4 != 0 || listing_.is_executable(anchor)) continue;
      for (uint64_t at = std::max(anchor, scanned); at < anchor + kAnchorReach; scanned = at += 4) {
        const uint64_t start = at;
        std::set<Index> targets;
        for (ByteView bytes = listing_.elf.bytes_at(at); bytes.size() >= 4;
             bytes = bytes.subspan(4)) {
          const uint64_t address = base + load<int32_t>(bytes.data());
          const Index target = code.holds(address) ? listing_.find(address) : kNoIndex;
          if (target == kNoIndex) break;
          targets.insert(target);
          at += 4;
        }
        const auto anchored = formed.certain.lower_bound(start);
        const bool at_anchor = anchored != formed.certain.end() && *anchored < at;
        if (targets.size() < 2 || (!at_anchor && at - start < 4 * kConvincingRun)) continue;
        // Cases follow a jump; small numbers mostly land in the middle of straight code.
        const size_t orphans = std::ranges::count_if(targets, [&](Index target) {
          return listing_.is_orphan(target) || listing_[target].has(kBranchTarget);
        });
        if (2 * orphans < targets.size()) continue;
        for (const Index target : targets) add(region, target);
        found = true;
      }
    }
    return found;
  }

 private:
  std::vector<Index> read(Table table, const Region& region, uint64_t end, bool until_own) const {
    const size_t width = table.format == Table::Format::kAbsolute64 ? 8 : 4;
    const ByteView bytes = listing_.elf.bytes_at(table.address);
    const size_t count =
        std::min({bytes.size(), end - table.address, kLongestTable * width}) / width;
    std::vector<Index> entries;
    for (size_t i = 0; i < count; ++i) {
      const uint8_t* entry = &bytes[i * width];
      const uint64_t address = table.format == Table::Format::kAbsolute64 ? load<uint64_t>(entry)
                               : table.format == Table::Format::kAbsolute32
                                   ? load<uint32_t>(entry)
                                   : table.address + load<int32_t>(entry);
      // A case that cannot happen may point just past the code.
      if (address == listing_.end(region.end - 1) ||
          (address != table.address && !listing_.is_executable(address) &&
           listing_.is_executable(address - 1))) {
        continue;
      }
      const Index target = listing_.find(address);
      if (target == kNoIndex || address == table.address) break;
      entries.push_back(target);
      if (until_own && region.holds(target)) break;
    }
    return entries;
  }

  void add(Region& region, Index target) {
    listing_[target].marks |= kLabel;
    region.table_targets.push_back(target);
  }

  Listing& listing_;
  std::set<uint64_t> starts_;
};

bool jumps_to_sum(const Listing& listing, Index jump) {
  const Index writer = listing.last_write(jump, listing.decode(jump).source);
  if (writer == kNoIndex || listing.follows_epilogue(jump)) return false;
  const Operation operation = listing.decode(writer).operation;
  return operation == Operation::kAdd || operation == Operation::kSubtract;
}

}  // namespace

void find_jump_tables(Listing& listing, std::vector<Region>& regions,
                      const std::vector<Sum>& sums) {
  TableFinder finder(listing);
  std::set<Index> explained_bases;
  std::vector<std::pair<Region*, std::vector<Table>>> located;
  for (Region& region : regions) {
    // Where every instruction can keep a jump, the tables need not be known.
    if (!region.jumps_indirectly || listing.architecture.jump_fits_anywhere) continue;
    const Formed formed = addresses_formed(listing, region);
    located.emplace_back(&region, finder.locate(region, formed));
    for (const uint64_t address : formed.certain) {
      const Index base = listing.find(address);
      if (region.holds(base) && finder.read_differences(address, formed, region)) {
        explained_bases.insert(base);
      }
    }
  }

  for (const auto& [region, tables] : located) {
    finder.read_all(tables, *region);
    std::vector<Index>& targets = region->table_targets;
    std::ranges::sort(targets);
    targets.erase(std::ranges::unique(targets).begin(), targets.end());
    for (Index index = region->begin; targets.empty() && index < region->end; ++index) {
      if (listing[index].flow == Flow::kIndirectJump && jumps_to_sum(listing, index)) {
        listing[index].marks |= kComputed;
      }
    }
  }
  for (const auto [instruction, base, certain] : sums) {
    if (explained_bases.contains(base)) continue;
    if (certain || region_of(regions, instruction).holds(base)) listing[base].marks |= kComputed;
  }
}

}  // namespace rewritelab::rewriters
