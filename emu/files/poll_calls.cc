// Calls that wait for any of several files: poll, select and epoll.
#include <sys/resource.h>

#include "emu/files/call_support.h"
#include "emu/files/epoll.h"
#include "emu/files/host_stream.h"

namespace rewritelab::emu {
namespace {

constexpr int64_t kForEver = -1;

int64_t milliseconds(int count) { return count < 0 ? kForEver : int64_t{count} * 1'000'000; }

template <typename Time>
int64_t duration_at(Thread& thread, Pointer<Time> time) {
  return time ? thread.memory().load(time).total() : kForEver;
}

void use_mask(Thread& thread, Pointer<SignalSet> mask, uint64_t size) {
  if (!mask || thread.call.resumed) return;
  require(size == sizeof(SignalSet), EINVAL);
  thread.mask_during_call(thread.memory().load(mask));
}

// A call's time limit, for the calls that also store how much of it is left.
class Timeout {
 public:
  Timeout(Thread& thread, int64_t duration)
      : thread_(thread),
        at_once_(duration == 0 && !thread.call.resumed),
        end_(timeout_of(thread, at_once_ ? kForEver : duration)) {}

  template <typename Time>
  Timeout(Thread& thread, Pointer<Time> time) : Timeout(thread, duration_at(thread, time)) {
    // A call that restarts reads it again, so it must be up to date whenever the call may end.
    if (!end_ ||
        thread.memory().accessible(Buffer{time.address}, sizeof(Time), Access::write) == 0) {
      return;
    }
    const int64_t left = over() ? 0 : thread.kernel.clock.left(end_);
    if (thread.call.resumed) thread.memory().store(time, Time::of(left));
  }

  bool over() const { return at_once_ || (end_ && thread_.kernel.clock.passed(end_)); }
  Result wait(std::vector<Watch> watches, const char* what) const {
    return wait_for_any(thread_, std::move(watches), end_, what, OnSignal::interrupt);
  }

 private:
  Thread& thread_;
  bool at_once_;
  Deadline end_;
};

Result poll_files(Thread& thread, Pointer<pollfd> requests, uint32_t count,
                  const Timeout& timeout) {
  require(count <= thread.process.limits[RLIMIT_NOFILE].soft, EINVAL);
  std::vector<Watch> watches;
  int ready = 0;
  for (uint32_t index = 0; index < count; ++index) {
    pollfd request = thread.memory().load(requests + index);
    OpenFile* file = thread.descriptors().find(request.fd);
    request.revents = request.fd < 0 ? 0 : POLLNVAL;
    if (file && !(file->flags & O_PATH)) {
      const auto wanted = static_cast<uint16_t>(request.events);
      request.revents = static_cast<short>(events_of(thread, *file, wanted));
      watches.push_back({file->shared_from_this(), wanted});
    }
    ready += request.revents != 0;
    thread.memory().store(requests + index, request);
  }
  return ready || timeout.over() ? ready : timeout.wait(std::move(watches), "a descriptor in poll");
}

Result sys_poll(Thread& thread, Pointer<pollfd> requests, uint32_t count, int time) {
  return poll_files(thread, requests, count, Timeout(thread, milliseconds(time)));
}

Result sys_ppoll(Thread& thread, Pointer<pollfd> requests, uint32_t count, Pointer<Timespec> time,
                 Pointer<SignalSet> mask, uint64_t mask_size) {
  const Timeout timeout(thread, time);
  use_mask(thread, mask, mask_size);
  return poll_files(thread, requests, count, timeout);
}

Result select_files(Thread& thread, int count, const std::array<Buffer, 3>& sets,
                    const Timeout& timeout) {
  constexpr std::array<unsigned, 3> kEvents = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR,
                                               POLLPRI};
  require(count >= 0, EINVAL);
  // Like Linux, look no further than the table, which grows in powers of two.
  count = std::min<int>(count, std::bit_ceil<unsigned>(std::max(thread.descriptors().end(), 64)));
  const size_t size = align_up(count, 64) / 8;
  std::array<Bytes, 3> bits;
  for (size_t kind = 0; kind < sets.size(); ++kind) {
    bits[kind] = sets[kind] ? thread.memory().read(sets[kind], size) : Bytes(size);
  }
  std::array<Bytes, 3> results = {Bytes(size), Bytes(size), Bytes(size)};
  std::vector<Watch> watches;
  int ready = 0;
  for (int descriptor = 0; descriptor < count; ++descriptor) {
    const uint8_t bit = 1 << descriptor % 8;
    const auto asked = [&](size_t kind) {
      return bits[kind][descriptor / 8] & bit ? kEvents[kind] : 0;
    };
    const unsigned wanted = asked(0) | asked(1) | asked(2);
    if (!wanted) continue;
    OpenFile& file = thread.descriptors().get(descriptor);
    const unsigned events = events_of(thread, file, wanted);
    for (size_t kind = 0; kind < sets.size(); ++kind) {
      if (!(events & asked(kind))) continue;
      results[kind][descriptor / 8] |= bit;
      ++ready;
    }
    watches.push_back({file.shared_from_this(), wanted, wanted});
  }
  if (!ready && !timeout.over()) return timeout.wait(std::move(watches), "a descriptor in select");
  for (size_t kind = 0; kind < sets.size(); ++kind) {
    if (sets[kind]) thread.memory().write(sets[kind], results[kind]);
  }
  return ready;
}

Result sys_select(Thread& thread, int count, Buffer reading, Buffer writing, Buffer urgent,
                  Pointer<Timeval> time) {
  return select_files(thread, count, {reading, writing, urgent}, Timeout(thread, time));
}

struct MaskArgument {
  Pointer<SignalSet> mask;
  uint64_t size;
};

Result sys_pselect6(Thread& thread, int count, Buffer reading, Buffer writing, Buffer urgent,
                    Pointer<Timespec> time, Pointer<MaskArgument> mask) {
  const Timeout timeout(thread, time);
  if (mask) {
    const MaskArgument argument = thread.memory().load(mask);
    use_mask(thread, argument.mask, argument.size);
  }
  return select_files(thread, count, {reading, writing, urgent}, timeout);
}

Result sys_epoll_create1(Thread& thread, int flags) {
  require(!(flags & ~O_CLOEXEC), EINVAL);
  auto epoll = std::make_shared<Epoll>(volume_of(thread).anonymous("eventpoll"), O_RDWR);
  return add_descriptor(thread, std::move(epoll), flags);
}

Result sys_epoll_create(Thread& thread, int size) {
  return size > 0 ? sys_epoll_create1(thread, 0) : -EINVAL;
}

Epoll& epoll_of(Thread& thread, int descriptor) {
  auto* epoll = dynamic_cast<Epoll*>(&thread.descriptors().get(descriptor));
  require(epoll != nullptr, EINVAL);
  return *epoll;
}

// epoll refuses files that are always ready.
bool can_be_watched(Inode& inode) {
  if (inode.type() != S_IFCHR) return inode.type() != S_IFREG && inode.type() != S_IFDIR;
  const auto* stream = dynamic_cast<HostStream*>(&inode);
  return stream && stream->is_terminal();
}

Pointer<uint64_t> data_of(Thread& thread, Buffer event) {
  return (event + (thread.kernel.machine.epoll_event_size - sizeof(uint64_t))).as<uint64_t>();
}

Result sys_epoll_ctl(Thread& thread, int instance, int operation, int descriptor, Buffer request) {
  EpollEvent event{};
  if (operation != EPOLL_CTL_DEL) {
    event = {thread.memory().load(request.as<uint32_t>()),
             thread.memory().load(data_of(thread, request))};
  }
  OpenFile& file = thread.descriptors().get(descriptor);
  require(can_be_watched(file.inode()), EPERM);
  Epoll& epoll = epoll_of(thread, instance);
  require(&epoll != &file, EINVAL);
  epoll.control(operation, descriptor, file, event);
  return 0;
}

Result wait_for_events(Thread& thread, int instance, Buffer buffer, int limit, int64_t duration) {
  require(limit > 0, EINVAL);
  Epoll& epoll = epoll_of(thread, instance);
  const Timeout timeout(thread, duration);
  const std::vector<EpollEvent> events = epoll.take(limit);
  for (const EpollEvent& event : events) {
    thread.memory().store(buffer.as<uint32_t>(), event.events);
    thread.memory().store(data_of(thread, buffer), event.data);
    buffer = buffer + thread.kernel.machine.epoll_event_size;
  }
  if (!events.empty() || timeout.over()) return events.size();
  return timeout.wait({{epoll.shared_from_this(), POLLIN}}, "a descriptor in epoll");
}

Result sys_epoll_wait(Thread& thread, int instance, Buffer buffer, int limit, int time) {
  return wait_for_events(thread, instance, buffer, limit, milliseconds(time));
}

Result sys_epoll_pwait(Thread& thread, int instance, Buffer buffer, int limit, int time,
                       Pointer<SignalSet> mask, uint64_t mask_size) {
  use_mask(thread, mask, mask_size);
  return sys_epoll_wait(thread, instance, buffer, limit, time);
}

Result sys_epoll_pwait2(Thread& thread, int instance, Buffer buffer, int limit,
                        Pointer<Timespec> time, Pointer<SignalSet> mask, uint64_t mask_size) {
  const int64_t duration = duration_at(thread, time);
  use_mask(thread, mask, mask_size);
  return wait_for_events(thread, instance, buffer, limit, duration);
}

}  // namespace

Rows poll_calls() {
  using enum Type;
  return {
      row<sys_poll>("poll", {poll_set, integer, integer}),
      row<sys_ppoll>("ppoll", {poll_set, integer, timespec, signal_set, size}),
      row<sys_select>("select", {integer, address, address, address, address}),
      row<sys_pselect6>("pselect6", {integer, address, address, address, timespec, address}),
      row<sys_epoll_create>("epoll_create", {integer}).returns(descriptor),
      row<sys_epoll_create1>("epoll_create1", {hex}).returns(descriptor),
      row<sys_epoll_ctl>("epoll_ctl", {descriptor, integer, descriptor, integer_in}),
      row<sys_epoll_wait>("epoll_wait", {descriptor, address, integer, integer}),
      row<sys_epoll_pwait>("epoll_pwait",
                           {descriptor, address, integer, integer, signal_set, size}),
      row<sys_epoll_pwait2>("epoll_pwait2",
                            {descriptor, address, integer, timespec, signal_set, size}),
  };
}

}  // namespace rewritelab::emu
