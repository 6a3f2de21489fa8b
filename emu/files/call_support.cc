#include "emu/files/call_support.h"

#include <sys/resource.h>

#include <algorithm>
#include <climits>

namespace rewritelab::emu {
namespace {

constexpr uint64_t kLongestTransfer = 0x7ffff000;

// What a call on files keeps while it waits.
struct Kept {
  FilePointer file;
  Deadline timeout;
};

Kept& kept_by(Thread& thread) {
  if (!thread.call.kept) thread.call.kept = std::make_shared<Kept>();
  return *static_cast<Kept*>(thread.call.kept.get());
}

Deadline earliest_alarm(const std::vector<Watch>& watches, Deadline earliest) {
  for (const Watch& watch : watches) {
    const Deadline alarm = watch.file->alarm();
    if (alarm.time < earliest.time) earliest = alarm;
  }
  return earliest;
}

}  // namespace

int open_flags_from_guest(const isa::Machine& machine, uint32_t flags) {
  const isa::OpenFlags& guest = machine.open_flags;
  const uint32_t common =
      flags & ~(guest.directory | guest.no_follow | guest.direct | guest.large_file);
  return static_cast<int>(common) | (flags & guest.directory ? O_DIRECTORY : 0) |
         (flags & guest.no_follow ? O_NOFOLLOW : 0) | (flags & guest.direct ? O_DIRECT : 0);
}

uint32_t open_flags_to_guest(const isa::Machine& machine, int flags) {
  const isa::OpenFlags& guest = machine.open_flags;
  return (flags & ~(O_DIRECTORY | O_NOFOLLOW | O_DIRECT)) |
         (flags & O_DIRECTORY ? guest.directory : 0) | (flags & O_NOFOLLOW ? guest.no_follow : 0) |
         (flags & O_DIRECT ? guest.direct : 0);
}

int free_descriptor(Thread& thread, int lowest) {
  const uint64_t allowed = thread.process.limits[RLIMIT_NOFILE].soft;
  try {
    return thread.descriptors().next_free(allowed, lowest);
  } catch (const Errno&) {
    // A lower limit is the guest's own business; the lab's ends the run.
    if (allowed >= thread.kernel.options.open_file_limit) {
      thread.kernel.limit_reached("the limit of " + std::to_string(allowed) +
                                  " open files was reached");
    }
    throw;
  }
}

int add_descriptor(Thread& thread, FilePointer file, bool close_on_exec) {
  const int descriptor = free_descriptor(thread);
  thread.descriptors().install(descriptor, std::move(file), close_on_exec);
  return descriptor;
}

void add_descriptor_pair(Thread& thread, const std::pair<FilePointer, FilePointer>& files,
                         bool close_on_exec, Pointer<int> result) {
  const int first = free_descriptor(thread);
  const int second = free_descriptor(thread, first + 1);
  thread.memory().store(result.as<std::array<int, 2>>(), {first, second});
  thread.descriptors().install(first, files.first, close_on_exec);
  thread.descriptors().install(second, files.second, close_on_exec);
}

OpenFile& file_of(Thread& thread, int descriptor) {
  if (thread.call.kept && kept_by(thread).file) return *kept_by(thread).file;
  return thread.descriptors().get(descriptor);
}

Path path_at(Thread& thread, int directory, std::string text) {
  if (directory == AT_FDCWD || text.empty() || text[0] == '/') {
    return {thread.workplace->directory, std::move(text)};
  }
  const OpenFile* file = thread.descriptors().find(directory);
  require(file != nullptr, EBADF);
  return {as_directory(file->location.inode), std::move(text)};
}

Path path_at(Thread& thread, int directory, String text) {
  return path_at(thread, directory, thread.memory().read_string(text));
}

Location locate(Thread& thread, int directory, String text, int flags) {
  const bool may_be_empty = flags & AT_EMPTY_PATH;
  std::string path = text || !may_be_empty ? thread.memory().read_string(text) : "";
  if (path.empty() && may_be_empty) {
    if (directory == AT_FDCWD) return thread.workplace->directory->location();
    const OpenFile* file = thread.descriptors().find(directory);
    require(file != nullptr, EBADF);
    return file->location;
  }
  const Follow follow = flags & AT_SYMLINK_NOFOLLOW ? Follow::no : Follow::yes;
  return look_up(volume_of(thread), path_at(thread, directory, std::move(path)), follow);
}

Location locate_existing(Thread& thread, int directory, String text, int flags) {
  Location location = locate(thread, directory, text, flags);
  require(location.inode != nullptr, ENOENT);
  return location;
}

unsigned events_of(Thread& thread, OpenFile& file, unsigned wanted) {
  // A signalfd's answer depends on who asks, and the scheduler asks on behalf of others.
  Thread* const current = std::exchange(thread.kernel.current, &thread);
  const unsigned events = file.events(wanted);
  thread.kernel.current = current;
  return events;
}

Deadline timeout_of(Thread& thread, int64_t nanoseconds) {
  if (nanoseconds < 0) return {};
  Kept& kept = kept_by(thread);
  if (!kept.timeout) kept.timeout = thread.kernel.clock.after(nanoseconds);
  return kept.timeout;
}

Result wait_for_any(Thread& thread, std::vector<Watch> watches, const Deadline& timeout,
                    const char* what, OnSignal on_signal) {
  thread.call.deadline = earliest_alarm(watches, timeout);
  auto ready = [&thread, watches = std::move(watches)] {
    for (const Watch& watch : watches) {
      if (events_of(thread, *watch.file, watch.events) & watch.wakers) return true;
    }
    // Another thread may have set a timer since.
    return earliest_alarm(watches, {}).time < thread.call.deadline.time;
  };
  return thread.block({what, std::move(ready), on_signal});
}

Result wait_for(Thread& thread, OpenFile& file, unsigned events, bool dont_wait) {
  const Result unfinished =
      thread.call.progress ? static_cast<Result>(thread.call.progress) : -EAGAIN;
  if (dont_wait || file.flags & O_NONBLOCK) return unfinished;
  const int64_t patience = file.patience(events);
  const Deadline timeout = timeout_of(thread, patience ? patience : -1);
  if (timeout && thread.kernel.clock.passed(timeout)) return unfinished;
  kept_by(thread).file = file.shared_from_this();
  return wait_for_any(thread, {{file.shared_from_this(), events}}, timeout, file.awaited(events),
                      timeout ? OnSignal::interrupt : OnSignal::restart);
}

Buffers::Buffers(Thread& thread, Buffer start, uint64_t size)
    : memory_(thread.memory()), one_{start, size} {
  require(size <= INT64_MAX, EFAULT);
}

Buffers::Buffers(Thread& thread, Pointer<Vector> vectors, uint64_t count)
    : memory_(thread.memory()) {
  require(count <= IOV_MAX, EINVAL);
  many_.reserve(count);
  for (uint64_t index = 0; index < count; ++index) {
    many_.push_back(memory_.load(vectors + index));
    require(many_.back().size <= INT64_MAX, EINVAL);
  }
}

uint64_t Buffers::usable(Access access) const {
  uint64_t total = 0;
  for (const Vector& part : parts()) {
    const uint64_t wanted = std::min(part.size, kLongestTransfer - total);
    const uint64_t good = wanted ? memory_.accessible(part.start, wanted, access) : 0;
    total += good;
    if (good == wanted) continue;
    require(total > 0, EFAULT);
    break;
  }
  return total;
}

template <typename Copy>
void Buffers::each_part(uint64_t skip, uint64_t size, Copy copy) const {
  uint64_t done = 0;
  for (const Vector& part : parts()) {
    const uint64_t skipped = std::min(skip, part.size);
    const uint64_t count = std::min(part.size - skipped, size - done);
    if (count > 0) copy(part.start + skipped, done, count);
    skip -= skipped;
    done += count;
  }
}

void Buffers::gather(uint64_t skip, std::span<uint8_t> bytes) const {
  each_part(skip, bytes.size(), [&](Buffer source, uint64_t at, uint64_t count) {
    memory_.read(source, bytes.subspan(at, count));
  });
}

void Buffers::scatter(uint64_t skip, ByteView bytes) const {
  each_part(skip, bytes.size(), [&](Buffer destination, uint64_t at, uint64_t count) {
    memory_.write(destination, bytes.subspan(at, count));
  });
}

std::span<uint8_t> scratch(uint64_t size) {
  static std::array<uint8_t, 1 << 18> room;
  return std::span(room).first(std::min<uint64_t>(size, room.size()));
}

}  // namespace rewritelab::emu
