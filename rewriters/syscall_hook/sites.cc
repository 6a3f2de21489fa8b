#include "rewriters/syscall_hook/sites.h"

#include <algorithm>

#include "isa/errors.h"
#include "rewriters/admission.h"
#include "rewriters/analysis/module.h"
#include "rewriters/runtime_image.h"

namespace rewritelab::rewriters {
namespace {

constexpr uint64_t kSurroundings = 256;

bool is_site(const Listing& listing, Index index) {
  const Slot& slot = listing[index];
  return slot.flow == Flow::kSyscall ||
         (slot.flow == Flow::kNext && listing.architecture.reads_counter(listing.bytes(index)));
}

listed_site doubtful_site(const isa::Elf& elf, uint64_t address) {
  const uint64_t before = std::min(address - elf.segment_at(address)->p_vaddr, kSurroundings);
  const uint64_t after = std::min(elf.bytes_at(address).size(), kSurroundings);
  return {address, static_cast<uint32_t>(before), static_cast<uint32_t>(after), SITE_IS_DOUBTFUL};
}

listed_site certain_site(const Module& module, Index index) {
  constexpr Index kLongestWindow = 3;
  const Listing& listing = module.listing;
  const uint64_t address = listing.address(index);
  const Function* function = module.function_of(index);
  if (function == nullptr) return {address, 0, listing[index].size, SITE_STANDS_ALONE};
  listed_site site{address, static_cast<uint32_t>(address - listing.address(function->begin)),
                   static_cast<uint32_t>(listing.end(function->end - 1) - address), 0};
  Index first = index;
  while (first > function->begin && index - first < kLongestWindow &&
         !listing[first].has(kBranchTarget | kCalled | kAddressTaken | kLabel | kLandingPad)) {
    --first;
  }
  site.closed = address - listing.address(first);
  return site;
}

// Go reaches some of its functions by offsets that no analysis of ours reads, and keeps no data
// among them.
Sites sites_of(const Module& module) {
  const Listing& listing = module.listing;
  const bool holds_only_code = is_go(listing.elf);
  Sites sites;
  bool may_be_data = false;
  for (Index index = 0; index < listing.size(); ++index) {
    const Slot& slot = listing[index];
    may_be_data = !slot.has(kReached) && (may_be_data || slot.has(kData | kAddressTaken));
    if (!is_site(listing, index)) continue;
    const Range range{listing.address(index), listing.end(index)};
    std::string_view reason;
    if (slot.has(kReached)) {
      sites.listed.push_back(certain_site(module, index));
    } else if (holds_only_code || !may_be_data) {
      sites.listed.push_back(doubtful_site(listing.elf, range.begin));
      continue;
    } else {
      reason = "no code leads to these bytes, and they may be data";
    }
    if (slot.flow == Flow::kSyscall) sites.manifest.push_back({range, {}, reason});
  }
  return sites;
}

void add_sites_of_moved_code(const isa::Elf& moved, Sites& sites) {
  const isa::Architecture& architecture = isa::architecture_of(moved.header().e_machine);
  const std::vector<isa::Section> sections = moved.sections();
  const auto header_of = [&](std::string_view name) {
    const auto found = std::ranges::find(sections, name, &isa::Section::name);
    return found == sections.end() ? Elf64_Shdr{} : found->header;
  };
  const RuntimeImage runtime(architecture, header_of(".rewritelab.data").sh_addr);
  const RuntimeImage::Part own = runtime.code();
  const Elf64_Shdr text = header_of(".rewritelab.text");
  // A body that is copied at run time cannot take a detour along. No system call lies in one.
  const bool bodies_stay = header_of(kLayoutSection).sh_size == 0;
  for (uint64_t at = runtime.address_of("runtime_text"); at < text.sh_addr + text.sh_size;) {
    const Instruction instruction = architecture.decode(moved.bytes_at(at), at);
    const bool is_own = at < own.address + own.bytes.size();
    if (instruction.flow == Flow::kSyscall ||
        (bodies_stay && architecture.reads_counter(instruction.view()))) {
      const uint32_t flags = SITE_STANDS_ALONE | (is_own ? SITE_IS_DEFENSES : 0);
      sites.listed.push_back({at, 0, instruction.size, flags});
    }
    at += instruction.size;
  }
}

}  // namespace

Bytes Sites::table() const {
  Bytes bytes;
  for (const listed_site& site : listed) append(bytes, site);
  return bytes;
}

Sites find_sites(const isa::Elf& elf) {
  try {
    return sites_of(Module(elf));
  } catch (const Refusal&) {
    // What is too odd to analyze can still be swept.
    const Listing listing(elf, {});
    Sites sites;
    for (Index index = 0; index < listing.size(); ++index) {
      if (is_site(listing, index))
        sites.listed.push_back(doubtful_site(elf, listing.address(index)));
    }
    return sites;
  }
}

Sites find_moved_sites(const isa::Elf& original, const isa::Elf& moved) {
  const isa::Architecture& architecture = isa::architecture_of(moved.header().e_machine);
  Sites sites;
  for (listed_site site : find_sites(original).listed) {
    const Instruction was = architecture.decode(original.bytes_at(site.address), site.address);
    if (!std::ranges::equal(was.view(), moved.bytes_at(site.address).first(was.size))) continue;
    site.flags |= SITE_STANDS_ALONE;
    sites.listed.push_back(site);
  }
  add_sites_of_moved_code(moved, sites);
  return sites;
}

}  // namespace rewritelab::rewriters
