#include "rewriters/admission.h"

#include <algorithm>

#include "isa/errors.h"
#include "rewriters/manifest.h"

namespace rewritelab::rewriters {
namespace {

bool holds(ByteView bytes, std::string_view text) {
  return memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
}

// Go's linker starts the block that describes the build with this, on a 16-byte boundary.
bool has_go_build_record(const isa::Elf& elf) {
  constexpr std::string_view kMagic = "\xff Go buildinf:";
  return std::ranges::any_of(elf.segments(), [&](const Elf64_Phdr& segment) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) return false;
    const ByteView bytes = elf.bytes_at(align_up(segment.p_vaddr, 16));
    return !bytes.empty() && holds(bytes.first(std::min(bytes.size(), kMagic.size())), kMagic);
  });
}

bool has_section(const isa::Elf& elf, std::string_view name) {
  const std::vector<isa::Section> sections = elf.sections();
  return std::ranges::find(sections, name, &isa::Section::name) != sections.end();
}

// Its built-in functions lie in .text, copy themselves, and move return addresses about.
bool has_v8(const isa::Elf& elf) {
  return std::ranges::any_of(elf.symbols(), [](const isa::Symbol& symbol) {
    return symbol.defined && (symbol.name.starts_with("v8_Default_embedded_blob") ||
                              symbol.name.starts_with("_ZN2v82V810Initialize"));
  });
}

}  // namespace

bool is_go(const isa::Elf& elf) {
  return has_section(elf, ".gopclntab") || has_section(elf, ".go.buildinfo") ||
         has_go_build_record(elf);
}

void admit_whole(const isa::Elf& elf) {
  if (has_section(elf, kManifestSection)) {
    throw Refusal("it is already rewritten; start from the original, and stack defenses with +");
  }
  if (elf.sections().empty() &&
      holds(elf.bytes().first(std::min<size_t>(elf.bytes().size(), 1024)), "UPX!")) {
    throw Refusal("a packed file: its code exists only at run time; unpack it first");
  }
}

void admit(const isa::Elf& elf) {
  admit_whole(elf);
  if (is_go(elf)) {
    throw Refusal("a Go program: its runtime moves stacks and looks up its own code addresses");
  }
  if (has_v8(elf)) {
    throw Refusal("it holds the V8 engine, which copies its own code and moves return addresses");
  }
}

}  // namespace rewritelab::rewriters
