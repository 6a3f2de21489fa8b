#include "rewriters/aslr/aslr.h"

#include <algorithm>
#include <cmath>

#include "isa/errors.h"
#include "rewriters/admission.h"
#include "rewriters/analysis/module.h"
#include "rewriters/aslr/launcher/record.h"
#include "rewriters/bastion/monitor/record.h"
#include "rewriters/manifest.h"
#include "rewriters/syscall_hook/record.h"

namespace rewritelab::rewriters {

// Defined by the source that CMakeLists.txt generates.
ByteView embedded_launcher(std::string_view isa);

namespace {

constexpr uint64_t kLargestAlignment = uint64_t{1} << 30;

uint64_t alignment_of(const isa::Elf& elf, uint64_t page_size) {
  uint64_t alignment = page_size, previous = 0;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_vaddr < previous) throw Refusal("its segments are out of order");
    previous = segment.p_vaddr;
    if (std::has_single_bit(segment.p_align)) alignment = std::max(alignment, segment.p_align);
  }
  if (alignment > kLargestAlignment) throw Refusal("it is aligned to more than 1 GiB");
  return alignment;
}

// All of them move with the image. They are listed so that coverage can be counted.
std::vector<ManifestEntry> functions_of(const isa::Elf& elf) {
  std::vector<ManifestEntry> entries;
  try {
    const Module module(elf);
    for (const Function& function : module.functions) {
      const Listing& listing = module.listing;
      entries.push_back({{listing.address(function.begin), listing.end(function.end - 1)}, {}, {}});
    }
  } catch (const Refusal&) {
    for (const Elf64_Phdr& segment : elf.segments()) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      entries.push_back({{segment.p_vaddr, segment.p_vaddr + segment.p_memsz}, {}, {}});
    }
  }
  return entries;
}

// The base is chosen apart from any layout within the image, so their bits add up.
Bytes layout_facts(const isa::Elf& elf, uint64_t alignment) {
  LayoutFacts facts;
  for (const isa::Section& section : elf.sections()) {
    if (section.name == kLayoutSection && elf.contents(section).size() >= sizeof facts) {
      facts = load<LayoutFacts>(elf.contents(section).data());
    }
  }
  const uint64_t bases = (BASES_END - BASES_START) / alignment;
  facts.entropy += static_cast<float>(std::floor(std::log2(bases) * 10) / 10);
  Bytes bytes;
  append(bytes, facts);
  return bytes;
}

}  // namespace

std::vector<isa::ElfWriter::Piece> add_aslr(const isa::Elf& elf, std::string_view spec,
                                            bool stacked) {
  if (!stacked) admit_whole(elf);
  const isa::Architecture& architecture = isa::architecture_of(elf.header().e_machine);
  const uint64_t page_size = architecture.largest_page_size;
  const uint64_t alignment = alignment_of(elf, page_size);
  // The engine leaves room for one more program header.
  isa::ElfWriter file(elf, page_size, stacked ? isa::ElfWriter::kHeadersHaveRoom : 1);

  const isa::Elf launcher(embedded_launcher(architecture.name));
  const ByteView image = launcher.bytes_at(0);
  Bytes code(image.begin(), image.end());
  const uint64_t address = file.free_address();
  const bool has_own_entry =
      elf.find_segment(HOOK_SEGMENT) != nullptr || elf.find_segment(MONITOR_SEGMENT) != nullptr;
  store(code.data(), launch_record{.address = address,
                                   .entry = elf.header().e_entry,
                                   .alignment = alignment,
                                   .interpreter_type = isa::kDeferredInterpreter,
                                   .entry_comes_first = has_own_entry});
  file.add_segment(".rewritelab.text.launcher", address, PF_R | PF_X, std::move(code));
  file.set_entry(address + launcher.header().e_entry);
  file.change_type(PT_INTERP, isa::kDeferredInterpreter);
  file.add_section(kLayoutSection, layout_facts(elf, alignment));
  if (!stacked) file.add_section(kManifestSection, encode_manifest(spec, functions_of(elf)));
  return file.finish();
}

}  // namespace rewritelab::rewriters
