// Descriptors that stand for a counter, a timer or signals.
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include <utility>

#include "emu/files/call_support.h"
#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

constexpr int kDescriptorFlags = O_CLOEXEC | O_NONBLOCK;

class EventCounter final : public OpenFile {
 public:
  EventCounter(Location location, int flags, uint64_t value, bool semaphore)
      : OpenFile(std::move(location), flags), value_(value), semaphore_(semaphore) {}

  int64_t read(std::span<uint8_t> bytes) override {
    if (bytes.size() < sizeof value_) return -EINVAL;
    if (value_ == 0) return -EAGAIN;
    const uint64_t taken = semaphore_ ? 1 : value_;
    store(bytes.data(), taken);
    if (value_ == kLargest) ++activity_;
    value_ -= taken;
    return sizeof value_;
  }
  int64_t write(ByteView bytes) override {
    if (bytes.size() < sizeof value_) return -EINVAL;
    const auto added = load<uint64_t>(bytes.data());
    if (added > kLargest) return -EINVAL;
    if (added > kLargest - value_) return -EAGAIN;
    value_ += added;
    ++activity_;
    return sizeof value_;
  }
  int64_t seek(int64_t /*offset*/, int /*whence*/) override { return 0; }
  unsigned poll(unsigned /*wanted*/) override {
    return (value_ > 0 ? POLLIN : 0) | (value_ < kLargest ? POLLOUT : 0);
  }
  uint64_t activity() const override { return activity_; }
  const char* awaited(unsigned /*wanted*/) const override { return "an eventfd"; }

 private:
  static constexpr uint64_t kLargest = UINT64_MAX - 1;
  uint64_t value_;
  bool semaphore_;
  uint64_t activity_ = 0;
};

Result sys_eventfd2(Thread& thread, uint32_t value, int flags) {
  require(!(flags & ~(kDescriptorFlags | EFD_SEMAPHORE)), EINVAL);
  auto file =
      std::make_shared<EventCounter>(volume_of(thread).anonymous("eventfd"),
                                     O_RDWR | (flags & O_NONBLOCK), value, flags & EFD_SEMAPHORE);
  return add_descriptor(thread, std::move(file), flags & O_CLOEXEC);
}

Result sys_eventfd(Thread& thread, uint32_t value) { return sys_eventfd2(thread, value, 0); }

struct TimerSetting {
  Timespec interval;
  Timespec first;
};

class TimerFile final : public OpenFile {
 public:
  TimerFile(Location location, int flags, Clock& clock, bool calendar)
      : OpenFile(std::move(location), flags), clock_(clock), calendar_(calendar) {}

  TimerSetting setting() {
    catch_up();
    const int64_t left = next_ ? std::max<int64_t>(clock_.left(next_), 1) : 0;
    return {Timespec::of(interval_), Timespec::of(left)};
  }
  void set(const TimerSetting& setting, bool absolute) {
    int64_t first = setting.first.total();
    interval_ = setting.interval.total();
    expirations_ = 0;
    next_ = {};
    if (first == 0) return;
    if (absolute) first -= calendar_ ? clock_.realtime() : clock_.monotonic();
    next_ = clock_.after(first);
  }

  int64_t read(std::span<uint8_t> bytes) override {
    if (bytes.size() < sizeof expirations_) return -EINVAL;
    catch_up();
    if (expirations_ == 0) return -EAGAIN;
    store(bytes.data(), std::exchange(expirations_, 0));
    return sizeof expirations_;
  }
  unsigned poll(unsigned /*wanted*/) override {
    catch_up();
    return expirations_ ? POLLIN : 0;
  }
  uint64_t activity() const override { return activity_; }
  // Until it is read, further ticks wake nobody.
  Deadline alarm() override { return expirations_ ? Deadline{} : next_; }
  const char* awaited(unsigned /*wanted*/) const override { return "a timerfd"; }

 private:
  void catch_up() {
    if (!next_ || !clock_.passed(next_)) return;
    const int64_t ticks = 1 + (interval_ ? (clock_.monotonic() - next_.time) / interval_ : 0);
    activity_ += expirations_ == 0;
    expirations_ += ticks;
    next_ = interval_ ? clock_.at(next_.time + ticks * interval_) : Deadline{};
  }

  Clock& clock_;
  bool calendar_;
  Deadline next_;
  int64_t interval_ = 0;
  uint64_t expirations_ = 0;
  uint64_t activity_ = 0;
};

template <typename Kind>
Kind& file_as(Thread& thread, int descriptor) {
  auto* file = dynamic_cast<Kind*>(&thread.descriptors().get(descriptor));
  require(file != nullptr, EINVAL);
  return *file;
}

Result sys_timerfd_create(Thread& thread, int clock, int flags) {
  require(clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME, EINVAL);
  require(!(flags & ~kDescriptorFlags), EINVAL);
  auto file = std::make_shared<TimerFile>(volume_of(thread).anonymous("timerfd"),
                                          O_RDWR | (flags & O_NONBLOCK), thread.kernel.clock,
                                          clock == CLOCK_REALTIME);
  return add_descriptor(thread, std::move(file), flags & O_CLOEXEC);
}

Result sys_timerfd_gettime(Thread& thread, int descriptor, Pointer<TimerSetting> setting) {
  thread.memory().store(setting, file_as<TimerFile>(thread, descriptor).setting());
  return 0;
}

Result sys_timerfd_settime(Thread& thread, int descriptor, int flags, Pointer<TimerSetting> wanted,
                           Pointer<TimerSetting> before) {
  require(!(flags & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET)), EINVAL);
  const TimerSetting setting = thread.memory().load(wanted);
  if (before) sys_timerfd_gettime(thread, descriptor, before);
  file_as<TimerFile>(thread, descriptor).set(setting, flags & TFD_TIMER_ABSTIME);
  return 0;
}

signalfd_siginfo describe(const SignalInfo& signal) {
  signalfd_siginfo record{};
  record.ssi_signo = signal.number;
  record.ssi_errno = signal.error;
  record.ssi_code = signal.code;
  const bool from_timer = signal.code == SI_TIMER;
  (from_timer ? record.ssi_tid : record.ssi_pid) = static_cast<uint32_t>(signal.source);
  (from_timer ? record.ssi_overrun : record.ssi_uid) = signal.source >> 32;
  if (signal.number == SIGCHLD && signal.code > 0) {
    record.ssi_status = static_cast<int32_t>(signal.value);
  } else {
    record.ssi_int = static_cast<int32_t>(signal.value);
    record.ssi_ptr = signal.value;
  }
  return record;
}

// It shows the signals of whoever reads it, not of whoever made it.
class SignalFile final : public OpenFile {
 public:
  SignalFile(Location location, int flags, Kernel& kernel)
      : OpenFile(std::move(location), flags), kernel_(kernel) {}

  int64_t read(std::span<uint8_t> bytes) override {
    constexpr size_t kRecord = sizeof(signalfd_siginfo);
    if (bytes.size() < kRecord) return -EINVAL;
    size_t done = 0;
    for (; done + kRecord <= bytes.size(); done += kRecord) {
      const std::optional<SignalInfo> signal = take_signal(*kernel_.current, mask);
      if (!signal) break;
      store(&bytes[done], describe(*signal));
      ++taken_;
    }
    return done ? static_cast<int64_t>(done) : -EAGAIN;
  }
  unsigned poll(unsigned /*wanted*/) override {
    const Thread& thread = *kernel_.current;
    return (thread.pending.set | thread.process.pending.set) & mask ? POLLIN : 0;
  }
  uint64_t activity() const override {
    const Thread& thread = *kernel_.current;
    return taken_ + thread.pending.queue.size() + thread.process.pending.queue.size();
  }
  const char* awaited(unsigned /*wanted*/) const override { return "a signalfd"; }

  SignalSet mask = 0;

 private:
  Kernel& kernel_;
  uint64_t taken_ = 0;
};

Result sys_signalfd4(Thread& thread, int descriptor, Pointer<SignalSet> signals, uint64_t size,
                     int flags) {
  require(size == sizeof(SignalSet) && !(flags & ~kDescriptorFlags), EINVAL);
  const SignalSet mask = thread.memory().load(signals) & ~kUnblockable;
  if (descriptor == -1) {
    auto file = std::make_shared<SignalFile>(volume_of(thread).anonymous("signalfd"),
                                             O_RDWR | (flags & O_NONBLOCK), thread.kernel);
    descriptor = add_descriptor(thread, std::move(file), flags & O_CLOEXEC);
  }
  file_as<SignalFile>(thread, descriptor).mask = mask;
  return descriptor;
}

Result sys_signalfd(Thread& thread, int descriptor, Pointer<SignalSet> signals, uint64_t size) {
  return sys_signalfd4(thread, descriptor, signals, size, 0);
}

}  // namespace

Rows event_calls() {
  using enum Type;
  return {
      row<sys_eventfd>("eventfd", {integer}).returns(descriptor),
      row<sys_eventfd2>("eventfd2", {integer, hex}).returns(descriptor),
      row<sys_timerfd_create>("timerfd_create", {integer, hex}).returns(descriptor),
      row<sys_timerfd_settime>("timerfd_settime", {descriptor, hex, four_words, address}),
      row<sys_timerfd_gettime>("timerfd_gettime", {descriptor, address}),
      row<sys_signalfd>("signalfd", {descriptor, signal_set, size}).returns(descriptor),
      row<sys_signalfd4>("signalfd4", {descriptor, signal_set, size, hex}).returns(descriptor),
  };
}

}  // namespace rewritelab::emu
