// The ELF reader for Python. isa/elf.py wraps these tuples in dataclasses.
#include "isa/elf.h"
#include "isa/python_support.h"

namespace nb = nanobind;

namespace rewritelab::isa {
namespace {

nb::tuple describe(const nb::bytes& data) {
  const Elf elf(view_of(data));
  nb::list segments;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    segments.append(nb::make_tuple(segment.p_vaddr, segment.p_memsz, segment.p_offset,
                                   segment.p_filesz, segment.p_flags));
  }
  nb::list sections;
  for (const Section& section : elf.sections()) {
    sections.append(nb::make_tuple(decoded(section.name), section.header.sh_addr,
                                   section.header.sh_offset, elf.contents(section).size()));
  }
  nb::list needed;
  for (const std::string_view name : elf.dynamic_strings(DT_NEEDED)) needed.append(decoded(name));
  const auto path = [&](int64_t tag) {
    const auto paths = elf.dynamic_strings(tag);
    return decoded(paths.empty() ? "" : paths.back());
  };
  return nb::make_tuple(elf.header().e_machine, elf.position_independent(), elf.header().e_entry,
                        decoded(elf.interpreter()), needed, segments, sections, path(DT_RPATH),
                        path(DT_RUNPATH));
}

nb::list symbols(const nb::bytes& data) {
  nb::list result;
  for (const Symbol& symbol : Elf(view_of(data)).symbols()) {
    const bool function = symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC;
    if (!symbol.defined || (!function && symbol.type != STT_OBJECT)) continue;
    result.append(nb::make_tuple(decoded(symbol.name), symbol.address, symbol.size, function));
  }
  return result;
}

}  // namespace

NB_MODULE(_elf, module) {
  translate_errors();
  module.def("describe", describe);
  module.def("symbols", symbols);
}

}  // namespace rewritelab::isa
