#include "rewriters/runtime_image.h"

#include <algorithm>
#include <stdexcept>

namespace rewritelab::rewriters {

// Defined by the source that CMakeLists.txt generates.
ByteView embedded_runtime(std::string_view isa);

RuntimeImage::RuntimeImage(const isa::Architecture& architecture, uint64_t base)
    : RuntimeImage(embedded_runtime(architecture.name), base) {}

RuntimeImage::RuntimeImage(ByteView image, uint64_t base)
    : elf_(image), base_(base), symbols_(elf_.symbols()) {}

uint64_t RuntimeImage::address_of(std::string_view symbol) const {
  const auto found = std::ranges::find(symbols_, symbol, &isa::Symbol::name);
  if (found == symbols_.end()) throw std::logic_error("the runtime lacks " + std::string(symbol));
  return base_ + found->address;
}

std::vector<UnwindRecord> RuntimeImage::unwind_records() const {
  return unwind_records_at(elf_, base_);
}

RuntimeImage::Part RuntimeImage::part(size_t number) const {
  const Elf64_Phdr& segment = elf_.segments().at(number);
  const ByteView bytes = elf_.bytes_at(segment.p_vaddr);
  Part part{base_ + segment.p_vaddr, {bytes.begin(), bytes.end()}};
  part.bytes.resize(segment.p_memsz);
  return part;
}

}  // namespace rewritelab::rewriters
