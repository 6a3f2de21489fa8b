#include "rewriters/randomization/tables.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "isa/errors.h"
#include "rewriters/manifest.h"

namespace rewritelab::rewriters {
namespace {

// Older kernels count the region as memory until the runtime has started, so it is no larger.
constexpr uint64_t kLargeRegion = uint64_t{512} << 20;
constexpr double kKeyBits = 248;

}  // namespace

LayoutTables::LayoutTables(const Policy& policy, const Module& module, const RuntimeImage& runtime,
                           uint64_t address, Bytes& tables)
    : policy_(policy), module_(module), runtime_(runtime), address_(address), tables_(tables) {
  record.flags = policy.flags;
  record.period_ms = policy.period_ms;
}

void LayoutTables::add_pages(const CodePages& pages) {
  std::vector<span> segments, pure;
  for (const Elf64_Phdr& segment : module_.listing.elf.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    segments.push_back(span_of({segment.p_vaddr, segment.p_vaddr + segment.p_memsz}));
  }
  pure.reserve(pages.pure.size());
  for (const Range& range : pages.pure) pure.push_back(span_of(range));
  record.segments = add(segments);
  record.pure_code = add(pure);
  code_bytes_ = pages.code_bytes;
  readable_code_bytes_ = pages.readable_code_bytes;
}

void LayoutTables::add_units(Mover& mover) {
  std::vector<fixup> fixups;
  fixups.reserve(mover.fixups().size());
  for (const auto [address, target] : mover.fixups())
    fixups.push_back({offset_of(address), target});
  std::ranges::sort(fixups, {}, &fixup::address);
  std::vector<unit> units(1);
  for (const uint64_t bound : mover.unit_bounds()) {
    const auto first = std::ranges::lower_bound(fixups, offset_of(bound), {}, &fixup::address);
    units.push_back({offset_of(bound), static_cast<uint32_t>(first - fixups.begin())});
  }
  unit_count_ = units.size() - 2;
  units_size_ = units.back().begin - units[1].begin;
  record.units = add(units);
  record.fixups = add(fixups);
}

void LayoutTables::choose_region() {
  const isa::Architecture& architecture = module_.listing.architecture;
  const uint64_t page = architecture.largest_page_size;
  const uint64_t begin = align_up(address_ + tables_.size(), page);
  uint64_t size = policy_.has(LAYOUT_SCATTERS) ? align_up(units_size_ + UNIT_ALIGNMENT, page) : 0;
  // The loader's tables come after it.
  const uint64_t used = offset_of(begin) + module_.listing.elf.bytes().size();
  const uint64_t room = align_down(architecture.reach - std::min(architecture.reach, used), page);
  if (size > room)
    throw Refusal(begin, "the program is too large for its code to be moved at run time");
  if (policy_.has(LAYOUT_LIVE)) size = std::max(size, std::min(kLargeRegion, room));
  record.region = span_of({begin, begin + size});
}

void LayoutTables::finish(Mover& mover, RuntimeImage::Part& code) {
  if (policy_.has(LAYOUT_SCATTERS)) add_units(mover);
  choose_region();
  const Range bodies = mover.bodies();
  const uint64_t place = runtime_.address_of("this_layout");
  record.image = static_cast<int64_t>(module_.listing.image_base() - place);
  record.runtime = span_of({runtime_.address_of("runtime_text"), bodies.begin});
  record.bodies = span_of(bodies);
  record.stubs = span_of({bodies.end, code.address + code.bytes.size()});
  store(&code.bytes[place - code.address], record);
}

void LayoutTables::describe(isa::ElfWriter& file) const {
  const uint32_t size = record.region.end - record.region.begin;
  double entropy = 0;
  if (size != 0) {
    file.reserve(module_.listing.image_base() + record.region.begin, size);
    const uint32_t places = (size - units_size_) / UNIT_ALIGNMENT;
    entropy = std::log2(places);
  }
  if (policy_.has(LAYOUT_SHUFFLES)) entropy += std::lgamma(unit_count_ + 1) / std::numbers::ln2;
  // Rounded, so that no C library's last digit changes the file.
  const auto bits = static_cast<float>(std::floor(std::min(entropy, kKeyBits) * 10) / 10);
  Bytes facts;
  append(facts, LayoutFacts{.code_bytes = code_bytes_,
                            .readable_code_bytes = readable_code_bytes_,
                            .entropy = bits});
  file.add_section(kLayoutSection, std::move(facts));
}

}  // namespace rewritelab::rewriters
