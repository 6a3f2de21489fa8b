#include "rewriters/randomization/pages.h"

#include <algorithm>

namespace rewritelab::rewriters {
namespace {

constexpr uint64_t kSmallestPage = 4096;
// Linkers leave no more than this between two sections of code.
constexpr uint64_t kLargestGap = 63;
// An unwinder reads so much at a return address that it has no record for, in case it is the stub
// that returns from a signal handler.
constexpr uint64_t kStubSize = 16;

std::vector<Range> merged(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::begin);
  std::vector<Range> result;
  for (const Range& range : ranges) {
    if (!result.empty() && range.begin <= result.back().end) {
      result.back().end = std::max(result.back().end, range.end);
    } else {
      result.push_back(range);
    }
  }
  return result;
}

bool holds(const std::vector<Range>& ranges, uint64_t address) {
  const auto range = std::ranges::upper_bound(ranges, address, {}, &Range::end);
  return range != ranges.end() && range->holds(address);
}

std::vector<Range> widened(std::vector<Range> ranges, uint64_t page) {
  for (Range& range : ranges) range = {align_down(range.begin, page), align_up(range.end, page)};
  return merged(std::move(ranges));
}

// Code that is left may hold data, and a compiler's padding is no data.
std::vector<Range> find_read_code(const Module& module, const std::vector<bool>& moves,
                                  bool unwinds) {
  const Listing& listing = module.listing;
  std::vector<Range> described, read;
  described.reserve(module.unwind.records.size());
  for (const UnwindRecord& record : module.unwind.records) described.push_back(record.code);
  described = merged(std::move(described));
  for (const Function& function : module.functions) {
    if (!moves[module.number_of(function)]) {
      read.push_back({listing.address(function.begin), listing.end(function.end - 1)});
      continue;
    }
    for (Index index = function.begin; index < function.end; ++index) {
      const Slot& slot = listing[index];
      if (!slot.has(kReached | kPadding) || slot.has(kData)) {
        read.push_back({listing.address(index), listing.end(index)});
      }
    }
    // A signal can interrupt it anywhere.
    if (unwinds && !holds(described, listing.address(function.begin))) {
      read.push_back({listing.address(function.begin), listing.end(function.end - 1) + kStubSize});
    }
  }
  for (Index index = 0; index < listing.size(); ++index) {
    if (listing[index].has(kData)) read.push_back({listing.address(index), listing.end(index)});
  }
  return read;
}

// Headers and constants that share a segment with code.
void add_other_contents(const Listing& listing, const Elf64_Phdr& segment,
                        std::vector<Range>& read) {
  uint64_t covered = segment.p_vaddr;
  const uint64_t end = segment.p_vaddr + segment.p_memsz;
  for (Index index = 0; index < listing.size(); ++index) {
    const uint64_t address = listing.address(index);
    if (address < segment.p_vaddr || address >= end) continue;
    if (address > covered + kLargestGap) read.push_back({covered, address});
    covered = listing.end(index);
  }
  if (covered < end) read.push_back({covered, end});
  for (const isa::Section& section : listing.elf.sections()) {
    const Elf64_Shdr& header = section.header;
    if ((header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC && header.sh_size != 0 &&
        header.sh_addr - segment.p_vaddr < segment.p_memsz) {
      read.push_back({header.sh_addr, header.sh_addr + header.sh_size});
    }
  }
}

}  // namespace

CodePages find_code_pages(const Module& module, const std::vector<bool>& moves, bool is_dynamic) {
  const Listing& listing = module.listing;
  std::vector<Range> read =
      find_read_code(module, moves, is_dynamic || !module.unwind.landing_pads.empty());
  std::vector<Range> segments;
  for (const Elf64_Phdr& segment : listing.elf.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    add_other_contents(listing, segment, read);
    segments.push_back({segment.p_vaddr, segment.p_vaddr + segment.p_memsz});
  }
  read = widened(std::move(read), kSmallestPage);

  CodePages pages;
  auto next = read.begin();
  for (const Range& segment : widened(segments, kSmallestPage)) {
    uint64_t begin = segment.begin;
    for (; next != read.end() && next->begin < segment.end; ++next) {
      if (next->begin > begin) pages.pure.push_back({begin, next->begin});
      begin = std::max(begin, next->end);
    }
    if (begin < segment.end) pages.pure.push_back({begin, segment.end});
  }
  for (Index index = 0; index < listing.size(); ++index) {
    pages.code_bytes += listing[index].size;
    if (!holds(pages.pure, listing.address(index)))
      pages.readable_code_bytes += listing[index].size;
  }
  // With larger pages, the ends of a segment are not whole ones either.
  const uint64_t largest = listing.architecture.largest_page_size;
  for (const Range& segment : widened(segments, kSmallestPage)) {
    for (const uint64_t edge : {segment.begin, segment.end}) {
      if (edge % largest != 0) read.push_back({edge, edge});
    }
  }
  pages.readable = widened(std::move(read), largest);
  return pages;
}

}  // namespace rewritelab::rewriters
