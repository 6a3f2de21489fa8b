#include "emu/calls/shared_memory_calls.h"

#include <sys/shm.h>

#include <cstdio>
#include <set>

#include "emu/kernel/image.h"
#include "emu/kernel/kernel.h"
#include "emu/memory/page_cache.h"

namespace rewritelab::emu {
namespace {

// A guest's struct shmid_ds.
struct SegmentStatus {
  int32_t key;
  uint32_t user, group, creator, creator_group, mode;
  uint64_t spare[3];
  uint64_t size;
  int64_t attached, detached, changed;
  int32_t first_process, last_process;
  uint64_t attachments;
  uint64_t more_spare[2];
};

struct Segment {
  SegmentStatus status;
  std::shared_ptr<PageCache> kept;  // null once removed: then only its mappings keep it
  std::weak_ptr<PageCache> pages;
};

// A process of the emulator serves one run.
std::map<int, Segment> segments;
int next_segment = 0;

int64_t now(const Thread& thread) { return thread.kernel.clock.realtime() / kSecond; }

uint64_t count_attachments(const Kernel& kernel, const Segment& segment) {
  const auto pages = segment.pages.lock();
  std::set<const AddressSpace*> seen;
  uint64_t count = 0;
  for (const auto& [id, process] : kernel.processes) {
    if (!pages || !process->memory || !seen.insert(process->memory.get()).second) continue;
    for (const auto& [start, region] : process->memory->regions()) count += region.pages == pages;
  }
  return count;
}

Segment& segment_of(const Thread& thread, int id) {
  const auto found = segments.find(id);
  require(found != segments.end(), EINVAL);
  require(found->second.kept || count_attachments(thread.kernel, found->second) > 0, EINVAL);
  return found->second;
}

// Every guest is the owner.
void check_access(const Segment& segment, uint32_t wanted) {
  require((wanted & S_IRWXU & ~segment.status.mode) == 0, EACCES);
}

Result sys_shmget(Thread& thread, int key, uint64_t size, uint32_t flags) {
  constexpr size_t kMostSegments = 4096;
  const uint32_t mode = flags & 0777;
  std::erase_if(segments, [](const auto& entry) { return entry.second.pages.expired(); });
  if (key != IPC_PRIVATE) {
    for (const auto& [id, segment] : segments) {
      if (segment.status.key != key) continue;
      require(!(flags & IPC_CREAT && flags & IPC_EXCL), EEXIST);
      require(size <= segment.status.size, EINVAL);
      check_access(segment, mode | mode << 3 | mode << 6);
      return id;
    }
    require(flags & IPC_CREAT, ENOENT);
  }
  require(size != 0 && size <= thread.kernel.machine.address_limit, EINVAL);
  require(!(flags & SHM_HUGETLB), ENOMEM);
  require(segments.size() < kMostSegments && next_segment < INT32_MAX, ENOSPC);
  const auto pages = std::make_shared<PageCache>(thread.kernel.frames, nullptr);
  const SegmentStatus status{.key = key,
                             .user = kGuestUser,
                             .group = kGuestUser,
                             .creator = kGuestUser,
                             .creator_group = kGuestUser,
                             .mode = mode,
                             .size = size,
                             .changed = now(thread),
                             .first_process = thread.process.id};
  segments[next_segment] = {status, pages, pages};
  return next_segment++;
}

Result sys_shmat(Thread& thread, int id, uint64_t start, int flags) {
  AddressSpace& memory = thread.memory();
  Segment& segment = segment_of(thread, id);
  const bool writing = !(flags & SHM_RDONLY);
  check_access(segment, S_IRUSR | (writing ? S_IWUSR : 0) | (flags & SHM_EXEC ? S_IXUSR : 0));
  require(memory.regions().size() < thread.kernel.options.mapping_limit, ENOMEM);
  const uint64_t size = align_up(segment.status.size, kPageSize);
  if (start == 0) {
    require(!(flags & SHM_REMAP), EINVAL);
    start = memory.find_free(size, kLowestAddress, memory.layout.mappings_top);
    require(start != 0, ENOMEM);
  } else {
    if (flags & SHM_RND) start = align_down(start, kPageSize);
    require(start % kPageSize == 0, EINVAL);
    require(start >= kLowestAddress, EPERM);
    require(start <= thread.kernel.machine.address_limit - size, ENOMEM);
    require(flags & SHM_REMAP || memory.is_free(start, start + size), EINVAL);
  }
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(), "/SYSV%08x (deleted)", segment.status.key);
  memory.map(
      {.start = start,
       .end = start + size,
       .protection = PROT_READ | (writing ? PROT_WRITE : 0) | (flags & SHM_EXEC ? PROT_EXEC : 0),
       .shared = true,
       .may_write = writing,
       .pages = segment.pages.lock(),
       .name = std::make_shared<RegionName>(RegionName{name.data()})});
  segment.status.attached = now(thread);
  segment.status.last_process = thread.process.id;
  return static_cast<Result>(start);
}

// mprotect and munmap may have cut the attachment into parts.
Result sys_shmdt(Thread& thread, uint64_t start) {
  AddressSpace& memory = thread.memory();
  for (auto& [id, segment] : segments) {
    const auto pages = segment.pages.lock();
    if (!pages) continue;
    std::vector<std::pair<uint64_t, uint64_t>> parts;
    for (auto at = memory.regions().lower_bound(start);
         at != memory.regions().end() && at->first - start < segment.status.size; ++at) {
      if (at->second.pages == pages && at->second.offset == at->first - start)
        parts.emplace_back(at->first, at->second.end);
    }
    if (parts.empty()) continue;
    for (const auto& [from, to] : parts) memory.unmap(from, to);
    segment.status.detached = now(thread);
    segment.status.last_process = thread.process.id;
    return 0;
  }
  return -EINVAL;
}

Result sys_shmctl(Thread& thread, int id, int command, Pointer<SegmentStatus> buffer) {
  Segment& segment = segment_of(thread, id);
  SegmentStatus& status = segment.status;
  switch (command) {
    case IPC_STAT:
      check_access(segment, S_IRUSR);
      status.attachments = count_attachments(thread.kernel, segment);
      thread.memory().store(buffer, status);
      return 0;
    case IPC_SET: {
      const SegmentStatus wanted = thread.memory().load(buffer);
      status.user = wanted.user;
      status.group = wanted.group;
      status.mode = (status.mode & ~0777U) | (wanted.mode & 0777);
      status.changed = now(thread);
      return 0;
    }
    case IPC_RMID:
      status.key = IPC_PRIVATE;
      status.mode |= SHM_DEST;
      segment.kept.reset();
      return 0;
    case SHM_LOCK:
    case SHM_UNLOCK: return 0;
    default: return -EINVAL;
  }
}

}  // namespace

Rows shared_memory_calls() {
  using enum Type;
  return {
      row<sys_shmget>("shmget", {hex, size, mode}).partial("no huge pages"),
      row<sys_shmat>("shmat", {integer, address, hex}).returns(address),
      row<sys_shmdt>("shmdt", {address}),
      row<sys_shmctl>("shmctl", {integer, integer, address})
          .partial("no listing of segments or limits"),
  };
}

}  // namespace rewritelab::emu
