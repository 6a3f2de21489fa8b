#include "rewriters/linked_image.h"

#include "isa/architecture.h"
#include "isa/errors.h"

namespace rewritelab::rewriters {

constexpr uint64_t kLargest = uint64_t{1} << 29;

LinkedImage::LinkedImage(const isa::Elf& elf) {
  const isa::Architecture& architecture = isa::architecture_of(elf.header().e_machine);
  page_size_ = architecture.largest_page_size;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type == PT_LOAD) add(elf, segment);
  }
  if (elf.header().e_entry == 0 || elf.header().e_entry >= code.size()) {
    throw BadInput("it has no entry point");
  }
  // musl's loader gives its heap the rest of each writable page, which a seal would then cover.
  if (data_address != 0) {
    const uint64_t slack = data_address % architecture.largest_page_size;
    data.insert(data.begin(), slack, 0);
    data_address -= slack;
    end = align_up(end, architecture.largest_page_size);
  }
  relocations = elf.dynamic_value(DT_RELA).value_or(0);
  relocations_end = relocations + elf.dynamic_value(DT_RELASZ).value_or(0);
  const ByteView table = elf.bytes_at(relocations);
  const uint64_t size = relocations_end - relocations;
  if (size > table.size() || size % sizeof(Elf64_Rela) != 0) throw BadInput("it is damaged");
  for (uint64_t at = 0; at < size; at += sizeof(Elf64_Rela)) {
    const auto relocation = load<Elf64_Rela>(&table[at]);
    if (relocation.r_info == 0) continue;
    if (relocation.r_info != architecture.relocations.relative ||
        relocation.r_offset < data_address || relocation.r_offset > end - sizeof(uint64_t)) {
      throw BadInput("it needs a dynamic loader");
    }
  }
}

void LinkedImage::add(const isa::Elf& elf, const Elf64_Phdr& segment) {
  const bool writable = (segment.p_flags & PF_W) != 0;
  if (segment.p_vaddr > kLargest || segment.p_memsz > kLargest - segment.p_vaddr) {
    throw BadInput("it is larger than 512 MiB");
  }
  if (segment.p_vaddr < (writable && data_address == 0 ? align_up(end, page_size_) : end) ||
      (data_address != 0 && !writable)) {
    throw BadInput("its segments are out of order");
  }
  if (writable && data_address == 0) data_address = segment.p_vaddr;
  const ByteView contents = elf.slice(segment.p_offset, segment.p_filesz, "a segment");
  Bytes& bytes = writable ? data : code;
  bytes.resize(segment.p_vaddr - data_address);
  bytes.insert(bytes.end(), contents.begin(), contents.end());
  end = segment.p_vaddr + segment.p_memsz;
}

void LinkedImage::add_to(isa::ElfWriter& file, uint64_t base, const std::string& name) && {
  file.add_segment(".rewritelab.text." + name, base, PF_R | PF_X, std::move(code));
  if (data_address == 0) return;
  // musl's loader gives malloc the rest of a writable segment's pages, and these may get sealed.
  const uint64_t begin = align_down(data_address, page_size_);
  data.insert(data.begin(), data_address - begin, 0);
  const uint64_t zeros = align_up(end, page_size_) - begin - data.size();
  file.add_segment(".rewritelab.data." + name, base + begin, PF_R | PF_W, std::move(data), zeros);
}

}  // namespace rewritelab::rewriters
