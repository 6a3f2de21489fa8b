#include "rewriters/bastion/monitor/embedding.h"

#include <algorithm>
#include <stdexcept>

#include "rewriters/admission.h"
#include "rewriters/bastion/monitor/record.h"
#include "rewriters/linked_image.h"
#include "rewriters/syscall_hook/sites.h"

namespace rewritelab::rewriters {
namespace {

constexpr size_t kSegments = 4;

uint64_t record_in(const isa::Elf& monitor) {
  const std::vector<isa::Symbol> symbols = monitor.symbols();
  const auto found = std::ranges::find(symbols, "monitor_record", &isa::Symbol::name);
  if (found == symbols.end()) throw std::logic_error("the monitor lacks its record");
  return found->address;
}

}  // namespace

std::vector<isa::ElfWriter::Piece> add_monitor(const isa::Elf& elf, const isa::Elf* moved,
                                               const isa::Elf& monitor, ByteView policy,
                                               std::string_view spec) {
  admit_whole(elf);
  const isa::Elf& host = moved != nullptr ? *moved : elf;
  const uint64_t page_size = isa::architecture_of(elf.header().e_machine).largest_page_size;
  // One more is for aslr's launcher.
  isa::ElfWriter file(host, page_size,
                      moved != nullptr ? isa::ElfWriter::kHeadersHaveRoom : kSegments + 1);
  const uint64_t policy_address = file.free_address();
  const Sites sites = moved != nullptr ? find_moved_sites(elf, *moved) : Sites{};
  Bytes tables(policy.begin(), policy.end());
  tables.resize(align_up(tables.size(), 8));
  const uint64_t sites_address = policy_address + tables.size();
  for (const listed_site& site : sites.listed) append(tables, site);
  file.add_segment(".rewritelab.tables.monitor", policy_address, PF_R, std::move(tables));
  file.describe(MONITOR_SEGMENT, policy_address, policy.size());

  LinkedImage image(monitor);
  const uint64_t base = file.free_address(), record = record_in(monitor);
  store(&image.code.at(record), monitor_record{.address = base + record,
                                               .entry = host.header().e_entry,
                                               .interpreter_type = isa::kDeferredInterpreter,
                                               .policy = policy_address,
                                               .sites = sites_address,
                                               .site_count = sites.listed.size(),
                                               .image = base,
                                               .relocations = base + image.relocations,
                                               .relocations_end = base + image.relocations_end});
  std::move(image).add_to(file, base, "monitor");
  file.set_entry(base + monitor.header().e_entry);
  file.change_type(PT_INTERP, isa::kDeferredInterpreter);
  if (moved == nullptr) {
    file.add_section(kManifestSection, encode_manifest(spec, find_sites(elf).manifest));
  }
  return file.finish();
}

}  // namespace rewritelab::rewriters
