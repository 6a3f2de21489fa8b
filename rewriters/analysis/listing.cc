#include "rewriters/analysis/listing.h"

#include <algorithm>
#include <utility>

#include "isa/errors.h"

namespace rewritelab::rewriters {
namespace {

constexpr uint64_t kLargestImage = uint64_t{1} << 31;
constexpr uint64_t kBucketSize = 128;
constexpr Index kLookBack = 16;
constexpr Index kNeighborhood = 6;

}  // namespace

Listing::Listing(const isa::Elf& elf, std::vector<uint64_t> boundaries)
    : elf(elf), architecture(isa::architecture_of(elf.header().e_machine)) {
  image_base_ = align_down(elf.find_segment(PT_LOAD)->p_vaddr, 4096);
  find_ranges();
  sweep_all(boundaries);
  resynchronize(boundaries);

  resolve_targets();
}

void Listing::find_ranges() {
  const auto add = [&](uint64_t address, uint64_t size) {
    const Elf64_Phdr* segment = elf.segment_at(address);
    const ByteView bytes = elf.bytes_at(address);
    size = align_down(std::min<uint64_t>(size, bytes.size()), architecture.alignment);
    if (size == 0 || (segment->p_flags & PF_X) == 0) return;
    if ((segment->p_flags & PF_W) != 0) {
      throw Refusal(address, "the code is writable, so the program may change it as it runs");
    }
    if (address + size - image_base_ > kLargestImage) throw Refusal(address, "code beyond 2 GiB");
    if (address % architecture.alignment != 0) throw Refusal(address, "misaligned code");
    ranges_.push_back({{address, address + size}, bytes.data()});
  };
  for (const isa::Section& section : elf.sections()) {
    const Elf64_Shdr& header = section.header;
    if ((header.sh_flags & SHF_EXECINSTR) != 0) add(header.sh_addr, header.sh_size);
    if (section.name.starts_with(".plt") || section.name.starts_with(".got") ||
        section.name == ".iplt") {
      linkage_.push_back({header.sh_addr, header.sh_addr + header.sh_size});
    }
  }
  if (ranges_.empty()) {
    for (const Elf64_Phdr& segment : elf.segments()) {
      if (segment.p_type == PT_LOAD) add(segment.p_vaddr, segment.p_filesz);
    }
  }
  std::ranges::sort(ranges_, {}, &Range::begin);
  for (size_t i = 1; i < ranges_.size(); ++i) {
    if (ranges_[i].begin < ranges_[i - 1].end) {
      throw BadInput("inconsistent ELF file: code sections overlap at " + hex(ranges_[i].begin));
    }
  }
}

Slot Listing::make_slot(const Instruction& instruction) const {
  const bool suspect = instruction.unusual || instruction.flow == Flow::kInvalid;
  const isa::RegisterSet frame = isa::set_of(architecture.stack_pointer) |
                                 isa::set_of(architecture.frame_pointer) |
                                 isa::set_of(architecture.link_register);
  // Until all slots exist, `target` holds an offset.
  const uint64_t target = instruction.target - image_base_;
  Slot slot{static_cast<uint32_t>(instruction.address - image_base_), kNoIndex};
  if (isa::has_target(instruction.flow) && target < kLargestImage) slot.target = target;
  slot.size = instruction.size;
  slot.flow = instruction.flow;
  slot.pc_relative = instruction.pc_relative;
  slot.stores = instruction.stores;
  slot.needs = instruction.needs;
  slot.replaces = instruction.replaces;
  slot.changes_frame = (instruction.writes & frame) != 0 || instruction.stack_change != 0;
  slot.forms_address =
      instruction.operation == Operation::kHighPart ||
      (instruction.operation == Operation::kConstant && is_executable(instruction.immediate)) ||
      is_executable(instruction.access) || is_executable(instruction.literal);
  slot.marks = instruction.padding ? kPadding : suspect ? kSuspect : 0;
  return slot;
}

// Takes over those of the `earlier` slots that are still in step.
void Listing::sweep(const CodeRange& range, const std::vector<uint64_t>& boundaries,
                    std::span<const Slot> earlier) {
  auto boundary = std::ranges::upper_bound(boundaries, range.begin);
  auto old = std::ranges::lower_bound(earlier, range.begin - image_base_, {}, &Slot::offset);
  for (uint64_t address = range.begin; address < range.end; address += slots_.back().size) {
    while (boundary != boundaries.end() &&
           (*boundary <= address || *boundary % architecture.alignment != 0)) {
      ++boundary;
    }
    const uint64_t limit =
        boundary == boundaries.end() ? range.end : std::min(*boundary, range.end);
    while (old != earlier.end() && image_base_ + old->offset < address) ++old;
    if (old != earlier.end() && image_base_ + old->offset == address &&
        address + old->size <= limit) {
      slots_.push_back(*old);
    } else {
      const ByteView bytes(range.bytes + (address - range.begin), limit - address);
      slots_.push_back(make_slot(architecture.decode(bytes, address)));
    }
  }
  slots_.back().marks |= kLast;
}

// Data among the code can put the sweep out of step. A transfer into the middle of a slot shows it.
void Listing::resynchronize(std::vector<uint64_t>& boundaries) {
  const size_t known = boundaries.size();
  for (Index index = 0; index < size(); ++index) {
    if (slots_[index].target == kNoIndex) continue;
    const uint64_t target = image_base_ + slots_[index].target;
    const Index split = containing(target);
    if (split != kNoIndex && address(split) != target && looks_clean(index) &&
        may_follow_data(split)) {
      boundaries.push_back(target);
    }
  }
  if (boundaries.size() > known) sweep_all(boundaries);
}

void Listing::sweep_all(std::vector<uint64_t>& boundaries) {
  std::ranges::sort(boundaries);
  const std::vector<Slot> earlier = std::exchange(slots_, {});
  size_t bytes = 0;
  for (const CodeRange& range : ranges_) bytes += range.end - range.begin;
  slots_.reserve(bytes / architecture.alignment);  // what stays untouched costs no memory
  buckets_.clear();
  for (const CodeRange& range : ranges_) sweep(range, boundaries, earlier);
  for (Index index = 0; index < size(); ++index) {
    buckets_.resize((slots_[index].offset - slots_[0].offset) / kBucketSize + 1, index);
  }
  buckets_.resize(buckets_.size() + 2, size());
}

bool Listing::may_follow_data(Index index) const {
  for (Index at = index; at > 0 && index - at < kNeighborhood; --at) {
    if (!slots_[at - 1].falls_through() || slots_[at - 1].may_not_return()) return true;
  }
  return false;
}

void Listing::resolve_targets() {
  for (Index index = 0; index < size(); ++index) {
    Slot& slot = slots_[index];
    if (slot.target != kNoIndex) slot.target = find(image_base_ + slot.target);
    if (slot.target != kNoIndex && looks_clean(index)) {
      slots_[slot.target].marks |= slot.flow == Flow::kCall ? kCalled : kBranchTarget;
    }
  }
}

const Listing::CodeRange* Listing::range_of(uint64_t address) const {
  if (ranges_.empty() || address < ranges_.front().begin || address >= ranges_.back().end) {
    return nullptr;
  }
  const auto after = std::ranges::upper_bound(ranges_, address, {}, &Range::begin);
  return after != ranges_.begin() && after[-1].holds(address) ? &after[-1] : nullptr;
}

bool Listing::is_linkage(uint64_t address) const {
  return std::ranges::any_of(linkage_, [&](const Range& range) { return range.holds(address); });
}

ByteView Listing::bytes(Index index) const {
  const CodeRange& range = *range_of(address(index));
  return {range.bytes + (address(index) - range.begin), slots_[index].size};
}

Instruction Listing::decode(Index index) const {
  const uint64_t at = address(index);
  const CodeRange& range = *range_of(at);
  // With one byte more, a lone prefix decodes as it did in the sweep.
  const size_t size = slots_[index].size == 1 && slots_[index].flow == Flow::kNext
                          ? std::min<uint64_t>(2, range.end - at)
                          : slots_[index].size;
  return architecture.decode({range.bytes + (at - range.begin), size}, at);
}

Index Listing::containing(uint64_t address) const {
  if (!is_executable(address)) return kNoIndex;
  const uint64_t offset = address - image_base_;
  const size_t bucket = (offset - slots_[0].offset) / kBucketSize;
  const std::span near(slots_.begin() + buckets_[bucket], slots_.begin() + buckets_[bucket + 1]);
  return buckets_[bucket] +
         (std::ranges::upper_bound(near, offset, {}, &Slot::offset) - near.begin()) - 1;
}

Index Listing::find(uint64_t address) const {
  const Index index = containing(address);
  return index != kNoIndex && this->address(index) == address ? index : kNoIndex;
}

void Listing::mark(uint64_t address, Mark mark) {
  const Index index = mark == kData ? containing(address) : find(address);
  if (index != kNoIndex) slots_[index].marks |= mark;
}

Index Listing::skip_padding(Index index) const {
  while (index != kNoIndex && slots_[index].has(kPadding)) index = next(index);
  return index;
}

bool Listing::is_orphan(Index index) const {
  while (index > 0 && !slots_[index - 1].has(kLast)) {
    const Slot& before = slots_[--index];
    if (!before.has(kPadding)) return !before.falls_through() || before.has(kDeadEnd);
  }
  return true;
}

bool Listing::looks_clean(Index index) const {
  // Data may follow a jump or a call, and may precede its target, so only its own run counts.
  for (Index at = index; at > 0 && index - at < kNeighborhood; --at) {
    const Slot& before = slots_[at - 1];
    if (slots_[at].has(kCalled | kBranchTarget | kReached) || before.has(kPadding | kLast)) break;
    if (before.has(kSuspect | kData)) return false;
    if (!before.falls_through()) break;
  }
  return !slots_[index].has(kSuspect | kData);
}

bool Listing::follows_epilogue(Index jump) const {
  constexpr Index kDistance = 4;
  for (Index index = jump; index > 0 && jump - index < kDistance; --index) {
    if (slots_[index].has(kBranchTarget) || slots_[index - 1].flow != Flow::kNext) break;
    const Instruction instruction = decode(index - 1);
    if (instruction.stack_change > 0) return true;
    if (instruction.destination == architecture.stack_pointer) {
      return instruction.operation == Operation::kAddImmediate && instruction.immediate > 0;
    }
  }
  return false;
}

Index Listing::last_write(Index index, Register number) const {
  for (Index at = index; at > 0 && index - at < kLookBack; --at) {
    const Slot& before = slots_[at - 1];
    if (slots_[at].has(kBranchTarget | kCalled | kLabel | kAddressTaken) || before.has(kLast))
      break;
    if (before.flow != Flow::kNext && before.flow != Flow::kBranch) break;
    if ((decode(at - 1).writes & isa::set_of(number)) != 0) return at - 1;
  }
  return kNoIndex;
}

std::optional<int64_t> Listing::constant_before(Index index, Register number) const {
  const Index writer = last_write(index, number);
  if (writer == kNoIndex) return std::nullopt;
  const Instruction instruction = decode(writer);
  if (instruction.destination != number) return std::nullopt;
  switch (instruction.operation) {
    case Operation::kConstant:
    case Operation::kHighPart: return instruction.immediate;
    case Operation::kAddImmediate:
      if (const auto value = constant_before(writer, instruction.source)) {
        return static_cast<int64_t>(static_cast<uint64_t>(*value) + instruction.immediate);
      }
      [[fallthrough]];
    default: return std::nullopt;
  }
}

}  // namespace rewritelab::rewriters
