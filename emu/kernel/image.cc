#include "emu/kernel/image.h"

#include <algorithm>

#include "emu/kernel/loader.h"
#include "emu/memory/page_cache.h"

namespace rewritelab::emu {
namespace {

template <typename T>
bool read_all(Contents& contents, uint64_t offset, T* values, size_t count) {
  const size_t size = count * sizeof(T);
  return offset <= contents.size() &&
         contents.read(offset, {reinterpret_cast<uint8_t*>(values), size}) == size;
}

int protection_of(const Elf64_Phdr& segment) {
  return (segment.p_flags & PF_R ? PROT_READ : 0) | (segment.p_flags & PF_W ? PROT_WRITE : 0) |
         (segment.p_flags & PF_X ? PROT_EXEC : 0);
}

void keep_translations(Kernel& kernel, const std::shared_ptr<PageCache>& pages) {
  constexpr size_t kKept = 32;
  auto& recent = kernel.recent_programs;
  std::erase(recent, pages);
  if (recent.size() == kKept) recent.erase(recent.begin());
  recent.push_back(pages);
}

}  // namespace

std::shared_ptr<const RegionName> name_of(const OpenFile& file) {
  const Status status = file.status();
  return std::make_shared<RegionName>(RegionName{file.path(), status.device, status.number});
}

Image::Image(Kernel& kernel, FilePointer file)
    : kernel_(kernel), file_(std::move(file)), contents_(file_->contents_to_map(false)) {
  require(
      read_all(*contents_, 0, &header_, 1) && std::memcmp(header_.e_ident, ELFMAG, SELFMAG) == 0,
      ENOEXEC);
  if (header_.e_machine != kernel.machine.elf_machine || header_.e_ident[EI_CLASS] != ELFCLASS64) {
    refuse_program(ENOEXEC, std::string("it is not built for ") + kernel.machine.name);
  }
  require(header_.e_type == ET_EXEC || header_.e_type == ET_DYN, ENOEXEC);
  require(header_.e_phentsize == sizeof(Elf64_Phdr), ENOEXEC);
  segments_.resize(header_.e_phnum);
  require(read_all(*contents_, header_.e_phoff, segments_.data(), segments_.size()), ENOEXEC);
  const uint64_t limit = kernel.machine.address_limit;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD) continue;
    require(segment.p_filesz <= segment.p_memsz && segment.p_offset < limit, ENOEXEC);
    require(segment.p_vaddr < limit && segment.p_memsz <= limit - segment.p_vaddr, ENOEXEC);
    require(segment.p_filesz == 0 || (segment.p_vaddr - segment.p_offset) % kPageSize == 0,
            ENOEXEC);
    start_ = std::min(start_, align_down(segment.p_vaddr, kPageSize));
    end_ = std::max(end_, align_up(segment.p_vaddr + segment.p_memsz, kPageSize));
    if (std::has_single_bit(segment.p_align) && segment.p_align < limit) {
      alignment_ = std::max(alignment_, segment.p_align);
    }
  }
  require(start_ < end_, ENOEXEC);
}

std::string Image::interpreter() const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_INTERP) continue;
    require(segment.p_filesz >= 2 && segment.p_filesz <= kPageSize, ENOEXEC);
    std::string path(segment.p_filesz, 0);
    require(read_all(*contents_, segment.p_offset, path.data(), path.size()) && path.back() == 0,
            ENOEXEC);
    path.resize(path.find('\0'));
    return path;
  }
  return "";
}

bool Image::wants_executable_stack() const {
  return std::any_of(segments_.begin(), segments_.end(), [](const Elf64_Phdr& segment) {
    return segment.p_type == PT_GNU_STACK && (segment.p_flags & PF_X) != 0;
  });
}

uint64_t Image::headers_address() const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && header_.e_phoff - segment.p_offset < segment.p_filesz) {
      return bias_ + segment.p_vaddr + (header_.e_phoff - segment.p_offset);
    }
  }
  return bias_;
}

void Image::map(AddressSpace& memory, uint64_t base) {
  if (header_.e_type == ET_DYN) {
    const uint64_t start =
        base != 0 ? align_down(base, alignment_)
                  : memory.find_free(end_ - start_, kLowestAddress, memory.layout.mappings_top);
    require(start != 0, ENOMEM);
    bias_ = start - start_;
  }
  require(end() <= memory.layout.mappings_top && memory.is_free(bias_ + start_, end()), ENOMEM);
  const Region model{.pages = PageCache::of(kernel_.frames, contents_), .name = name_of(*file_)};
  keep_translations(kernel_, model.pages);
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && segment.p_memsz != 0) map_segment(memory, segment, model);
  }
}

void Image::map_segment(AddressSpace& memory, const Elf64_Phdr& segment,
                        const Region& model) const {
  const uint64_t start = bias_ + segment.p_vaddr;
  const uint64_t end = align_up(start + segment.p_memsz, kPageSize);
  const int protection = protection_of(segment);
  uint64_t zeros_start = align_down(start, kPageSize);
  if (segment.p_filesz != 0) {
    const uint64_t file_end = start + segment.p_filesz;
    Region region = model;
    region.start = zeros_start;
    region.end = zeros_start = align_up(file_end, kPageSize);
    region.protection = protection;
    region.offset = align_down(segment.p_offset, kPageSize);
    memory.map(std::move(region));
    if (segment.p_memsz > segment.p_filesz && protection & PROT_WRITE) {
      memory.poke(Buffer{file_end}, Bytes(zeros_start - file_end));
    }
  }
  if (zeros_start < end) {
    memory.map(
        {.start = zeros_start, .end = end, .protection = PROT_READ | PROT_WRITE | protection});
  }
}

}  // namespace rewritelab::emu
