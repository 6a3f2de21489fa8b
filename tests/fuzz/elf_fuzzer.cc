// A libFuzzer target: whatever the bytes, the ELF reader gives views inside them or a BadInput.
#include <cstdlib>

#include "isa/elf.h"
#include "isa/errors.h"

namespace {

using rewritelab::BadInput;
using rewritelab::ByteView;
using rewritelab::isa::Elf;

template <typename View>
void check_inside(const Elf& elf, View view) {
  if (view.empty()) return;
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(view.data()) - reinterpret_cast<uintptr_t>(elf.bytes().data());
  if (offset > elf.bytes().size() || view.size() > elf.bytes().size() - offset) std::abort();
}

void read_segments(const Elf& elf) {
  for (const Elf64_Phdr& segment : elf.segments()) {
    check_inside(elf, elf.bytes_at(segment.p_vaddr));
    check_inside(elf, elf.bytes_at(segment.p_vaddr + segment.p_memsz - 1));
  }
  check_inside(elf, elf.interpreter());
}

void read_sections(const Elf& elf) {
  for (const auto& section : elf.sections()) {
    check_inside(elf, section.name);
    check_inside(elf, elf.contents(section));
  }
}

void read_symbols(const Elf& elf) {
  for (const auto& symbol : elf.symbols()) check_inside(elf, symbol.name);
}

void read_dynamic_section(const Elf& elf) {
  check_inside(elf, elf.bytes_at(elf.dynamic_value(DT_RELA).value_or(0)));
  for (const std::string_view name : elf.dynamic_strings(DT_NEEDED)) check_inside(elf, name);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Each part is tried by itself, so that damage to one does not hide the others.
  for (const auto read : {read_segments, read_sections, read_symbols, read_dynamic_section}) {
    try {
      read(Elf(ByteView(data, size)));
    } catch (const BadInput& refusal) {
      if (*refusal.what() == '\0') std::abort();
    }
  }
  return 0;
}
