// System calls that map and protect memory.
#include <sys/resource.h>

#include "emu/calls/table.h"
#include "emu/kernel/image.h"
#include "emu/memory/page_cache.h"

namespace rewritelab::emu {
namespace {

constexpr int kDontUnmap = 4;  // MREMAP_DONTUNMAP, which older headers lack
constexpr int kAnyAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr int kLow2GiB = 0x40;  // MAP_32BIT, which only some ISAs define

// The end of a range of whole pages, which must lie in user space.
uint64_t end_of(const Thread& thread, uint64_t start, uint64_t size, int error_if_outside) {
  const uint64_t limit = thread.kernel.machine.address_limit;
  require(start % kPageSize == 0, EINVAL);
  require(start <= limit && size <= limit - start, error_if_outside);
  return start + align_up(size, kPageSize);
}

void require_spare_regions(const Thread& thread, uint64_t count) {
  require(thread.memory().regions().size() + count <= thread.kernel.options.mapping_limit + 1,
          ENOMEM);
}

// How many regions cutting out this range would add.
uint64_t splits(const AddressSpace& memory, uint64_t start, uint64_t end) {
  const auto cuts = [&](uint64_t address) {
    const Region* region = memory.region_at(address);
    return region != nullptr && region->start != address ? 1 : 0;
  };
  return cuts(start) + cuts(end);
}

bool fits_address_limit(const Thread& thread, uint64_t more) {
  const uint64_t limit = thread.process.limits[RLIMIT_AS].soft;
  if (limit == RLIM_INFINITY) return true;
  for (const auto& [start, region] : thread.memory().regions()) more += region.end - start;
  return more <= limit;
}

// Like the kernel, we promise far more than there is, but refuse what is plainly absurd.
bool may_promise(const Thread& thread, uint64_t size) {
  constexpr uint64_t kGenerousMachine = uint64_t{64} << 30;
  return size <= std::max(kGenerousMachine, thread.kernel.options.memory_limit);
}

template <typename Visit>
void for_each_part(const AddressSpace& memory, uint64_t start, uint64_t end, Visit visit) {
  const Region* first = memory.region_at(start);
  auto at = memory.regions().lower_bound(first != nullptr ? first->start : start);
  for (; at != memory.regions().end() && at->first < end; ++at) {
    visit(at->second, std::max(start, at->first), std::min(end, at->second.end));
  }
}

uint64_t choose_address(Thread& thread, uint64_t hint, uint64_t size, int flags) {
  AddressSpace& memory = thread.memory();
  if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) {
    const uint64_t end = end_of(thread, hint, size, ENOMEM);
    require(hint >= kLowestAddress, EPERM);
    require(!(flags & MAP_FIXED_NOREPLACE) || memory.is_free(hint, end), EEXIST);
    return hint;
  }
  hint = align_down(hint, kPageSize);
  if (hint != 0) hint = std::max(hint, kLowestAddress);
  if (hint != 0 && hint <= thread.kernel.machine.address_limit - size &&
      memory.is_free(hint, hint + size))
    return hint;
  const uint64_t start = flags & kLow2GiB
                             ? memory.find_free(size, uint64_t{1} << 30, uint64_t{2} << 30)
                             : memory.find_free(size, kLowestAddress, memory.layout.mappings_top);
  require(start != 0, ENOMEM);
  return start;
}

Result sys_mmap(Thread& thread, uint64_t hint, uint64_t size, int protection, int flags,
                int descriptor, uint64_t offset) {
  Frames& frames = thread.kernel.frames;
  const int type = flags & MAP_TYPE;
  require(offset % kPageSize == 0, EINVAL);
  OpenFile* file = flags & MAP_ANONYMOUS ? nullptr : &thread.descriptors().get(descriptor);
  require(size != 0 && (type == MAP_SHARED || type == MAP_PRIVATE || type == MAP_SHARED_VALIDATE),
          EINVAL);
  require(!(flags & MAP_HUGETLB), ENOMEM);
  size = end_of(thread, 0, size, ENOMEM);
  Region region{.protection = protection & kAnyAccess, .shared = type != MAP_PRIVATE};
  if (file != nullptr) {
    require(offset <= std::numeric_limits<int64_t>::max() - size, EOVERFLOW);
    if (const auto contents =
            file->contents_to_map(region.shared && (protection & PROT_WRITE) != 0)) {
      region.pages = PageCache::of(frames, contents);
      region.offset = offset;
      region.name = name_of(*file);
      region.may_write = !region.shared || file->may_write_shared();
      if (region.shared && region.may_write) region.writer_token = region.pages->writer_token();
    }
  }
  if (!region.pages && protection & PROT_WRITE && !(flags & MAP_NORESERVE)) {
    require(may_promise(thread, size), ENOMEM);
  }
  if (region.shared && !region.pages) {
    region.pages = std::make_shared<PageCache>(frames, nullptr);
    region.name = std::make_shared<RegionName>(RegionName{"/dev/zero (deleted)"});
  }
  const uint64_t start = region.start = choose_address(thread, hint, size, flags);
  region.end = start + size;
  require_spare_regions(thread, 1);
  require(flags & MAP_FIXED || fits_address_limit(thread, size), ENOMEM);
  thread.memory().map(std::move(region));
  return static_cast<Result>(start);
}

Result sys_munmap(Thread& thread, uint64_t start, uint64_t size) {
  const uint64_t end = end_of(thread, start, size, EINVAL);
  require(size != 0, EINVAL);
  const Region* region = thread.memory().region_at(start);
  if (region != nullptr && region->start < start && end < region->end)
    require_spare_regions(thread, 2);
  thread.memory().unmap(start, end);
  return 0;
}

Result sys_mprotect(Thread& thread, uint64_t start, uint64_t size, int protection) {
  AddressSpace& memory = thread.memory();
  const uint64_t end = end_of(thread, start, size, ENOMEM);
  require((protection & ~(kAnyAccess | PROT_GROWSDOWN)) == 0, EINVAL);
  if (size == 0) return 0;
  require(memory.is_mapped(start, end), ENOMEM);
  if (protection & PROT_GROWSDOWN) start = memory.region_at(start)->start;
  for_each_part(memory, start, end, [=](const Region& region, uint64_t, uint64_t) {
    require(region.may_write || !(protection & PROT_WRITE), EACCES);
  });
  if (const uint64_t added = splits(memory, start, end)) require_spare_regions(thread, added + 1);
  memory.modify(start, end, [=](Region& region) { region.protection = protection & kAnyAccess; });
  return 0;
}

Result sys_pkey_mprotect(Thread& thread, uint64_t start, uint64_t size, int protection, int key) {
  return key == -1 ? sys_mprotect(thread, start, size, protection) : -EINVAL;
}

Result sys_pkey_alloc(Thread& /*thread*/) { return -ENOSPC; }

Result sys_brk(Thread& thread, uint64_t wanted) {
  static const auto kHeap = std::make_shared<const RegionName>(RegionName{"[heap]"});
  AddressSpace& memory = thread.memory();
  AddressSpace::Layout& layout = memory.layout;
  const auto current = static_cast<Result>(layout.heap_end);
  if (wanted < layout.heap_start || wanted > layout.mappings_top) return current;
  if (wanted - layout.heap_start > thread.process.limits[RLIMIT_DATA].soft) return current;
  const uint64_t old_end = align_up(layout.heap_end, kPageSize);
  const uint64_t new_end = align_up(wanted, kPageSize);
  if (new_end < old_end) memory.unmap(new_end, old_end);
  if (new_end > old_end) {
    if (!may_promise(thread, new_end - old_end)) return current;
    if (!memory.is_free(old_end, new_end + kPageSize) ||
        !fits_address_limit(thread, new_end - old_end))
      return current;
    memory.map(
        {.start = old_end, .end = new_end, .protection = PROT_READ | PROT_WRITE, .name = kHeap});
  }
  return static_cast<Result>(layout.heap_end = wanted);
}

// A mapping like the one at `from`, placed elsewhere.
Region continued(const Region& original, uint64_t from, uint64_t start, uint64_t size) {
  Region region = original;
  if (region.pages) region.offset += from - original.start;
  region.start = start;
  region.end = start + size;
  return region;
}

Result sys_mremap(Thread& thread, uint64_t start, uint64_t old_size, uint64_t size, int flags,
                  uint64_t target) {
  AddressSpace& memory = thread.memory();
  const bool must_move = (flags & (MREMAP_FIXED | kDontUnmap)) != 0;
  require((flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | kDontUnmap)) == 0, EINVAL);
  require(size != 0 && (!must_move || flags & MREMAP_MAYMOVE), EINVAL);
  old_size = end_of(thread, start, old_size, EINVAL) - start;
  size = end_of(thread, 0, size, EINVAL);
  require(!(flags & kDontUnmap) || size == old_size, EINVAL);
  require(memory.region_at(start) != nullptr, EFAULT);
  const Region source = *memory.region_at(start);
  if (!must_move && size <= old_size) {
    if (size < old_size) memory.unmap(start + size, start + old_size);
    return static_cast<Result>(start);
  }
  // An old size of zero asks for a second view of shared pages.
  require(old_size != 0 || source.shared, EINVAL);
  require(start + std::min(old_size, size) <= source.end, EFAULT);
  require(size <= old_size || fits_address_limit(thread, size - old_size), ENOMEM);
  require(size <= old_size || source.pages || !(source.protection & PROT_WRITE) ||
              may_promise(thread, size - old_size),
          ENOMEM);
  const uint64_t old_end = start + old_size;
  if (!must_move && start + size <= thread.kernel.machine.address_limit &&
      memory.is_free(old_end, start + size)) {
    memory.map(continued(source, old_end, old_end, size - old_size));
    return static_cast<Result>(start);
  }
  require(flags & MREMAP_MAYMOVE, ENOMEM);
  if (flags & MREMAP_FIXED) {
    const uint64_t target_end = end_of(thread, target, size, EINVAL);
    require(target_end <= start || old_end <= target, EINVAL);
  }
  target =
      choose_address(thread, must_move ? target : 0, size, flags & MREMAP_FIXED ? MAP_FIXED : 0);
  require_spare_regions(thread, 4);
  memory.map(continued(source, start, target, size));
  memory.move_pages(start, target, std::min(old_size, size));
  if (old_size != 0 && !(flags & kDontUnmap)) memory.unmap(start, old_end);
  return static_cast<Result>(target);
}

Result sys_madvise(Thread& thread, uint64_t start, uint64_t size, int advice) {
  constexpr int kLastAdvice = 23;  // MADV_POPULATE_WRITE
  AddressSpace& memory = thread.memory();
  const uint64_t end = end_of(thread, start, size, ENOMEM);
  require(advice >= 0 && advice <= kLastAdvice && (advice <= MADV_DONTNEED || advice >= MADV_FREE),
          EINVAL);
  if (advice == MADV_DONTNEED) memory.discard(start, end);
  require(memory.is_mapped(start, end), ENOMEM);
  if (size == 0) return 0;
  for_each_part(memory, start, end, [=](const Region& region, uint64_t from, uint64_t to) {
    if (advice == MADV_FREE || advice == MADV_WIPEONFORK) require(!region.pages, EINVAL);
    if (advice != MADV_REMOVE) return;
    require(region.shared, EINVAL);
    require(region.may_write, EACCES);
    region.pages->punch((region.offset + from - region.start) >> kPageShift,
                        (to - from) >> kPageShift);
  });
  if (advice == MADV_FREE) memory.discard(start, end);
  if (advice == MADV_DONTFORK || advice == MADV_DOFORK) {
    memory.modify(start, end,
                  [=](Region& region) { region.omit_from_fork = advice == MADV_DONTFORK; });
  }
  if (advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK) {
    memory.modify(start, end,
                  [=](Region& region) { region.wipe_on_fork = advice == MADV_WIPEONFORK; });
  }
  return 0;
}

Result sys_msync(Thread& thread, uint64_t start, uint64_t size, int flags) {
  const uint64_t end = end_of(thread, start, size, ENOMEM);
  require((flags & ~(MS_ASYNC | MS_SYNC | MS_INVALIDATE)) == 0 &&
              !(flags & MS_ASYNC && flags & MS_SYNC),
          EINVAL);
  require(thread.memory().is_mapped(start, end), ENOMEM);
  for_each_part(thread.memory(), start, end, [](const Region& region, uint64_t, uint64_t) {
    if (region.shared) region.pages->write_back();
  });
  return 0;
}

Result sys_mincore(Thread& thread, uint64_t start, uint64_t size, Buffer answers) {
  AddressSpace& memory = thread.memory();
  const uint64_t end = end_of(thread, start, size, ENOMEM);
  require(memory.is_mapped(start, end), ENOMEM);
  for (uint64_t page = start; page < end; page += kPageSize) {
    memory.store(answers + (page - start) / kPageSize, memory.resident(page) ? 1 : 0);
  }
  return 0;
}

// Nothing is ever swapped out.
Result sys_mlock(Thread& thread, uint64_t start, uint64_t size) {
  const uint64_t page = align_down(start, kPageSize);
  return thread.memory().is_mapped(page, end_of(thread, page, size + (start - page), ENOMEM))
             ? 0
             : -ENOMEM;
}

Result sys_mlockall(Thread& /*thread*/) { return 0; }

// Only one thread runs at a time, so every barrier holds already.
Result sys_membarrier(Thread& /*thread*/, int command) {
  constexpr int kAllButSequences = 0x7f;
  if (command == 0) return kAllButSequences;
  return std::has_single_bit<unsigned>(command) && command & kAllButSequences ? 0 : -EINVAL;
}

}  // namespace

Rows memory_calls() {
  using enum Type;
  return {
      row<sys_mmap>("mmap", {address, size, protection, map_flags, descriptor, offset})
          .returns(address)
          .partial("no huge pages; MAP_GROWSDOWN does not grow"),
      row<sys_munmap>("munmap", {address, size}),
      row<sys_mprotect>("mprotect", {address, size, protection}),
      row<sys_pkey_mprotect>("pkey_mprotect", {address, size, protection, integer})
          .partial("no protection keys"),
      row<sys_pkey_alloc>("pkey_alloc", {hex, hex}).partial("no protection keys"),
      row<sys_brk>("brk", {address}).returns(address),
      row<sys_mremap>("mremap", {address, size, size, hex, address}).returns(address),
      row<sys_madvise>("madvise", {address, size, integer}),
      row<sys_msync>("msync", {address, size, hex}),
      row<sys_mincore>("mincore", {address, size, address})
          .partial("pages of files always count as resident"),
      row<sys_mlock>("mlock", {address, size}),
      row<sys_mlock>("mlock2", {address, size, hex}),
      row<sys_mlock>("munlock", {address, size}),
      row<sys_mlockall>("mlockall", {hex}),
      row<sys_mlockall>("munlockall", {}),
      row<sys_membarrier>("membarrier", {integer, hex}),
  };
}

}  // namespace rewritelab::emu
