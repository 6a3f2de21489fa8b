// System calls that read clocks, sleep and set timers.
#include <sys/resource.h>
#include <sys/time.h>

#include <ctime>

#include "emu/calls/table.h"
#include "emu/calls/usage.h"
#include "emu/kernel/timers.h"

namespace rewritelab::emu {
namespace {

enum class ClockKind : uint8_t { realtime, monotonic, processor };

ClockKind kind_of(int clock) {
  switch (clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI: return ClockKind::realtime;
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM: return ClockKind::monotonic;
    case CLOCK_PROCESS_CPUTIME_ID:
    case CLOCK_THREAD_CPUTIME_ID: return ClockKind::processor;
    default: break;
  }
  // A negative number is the clock of some process or thread, or else of a device.
  require(clock < 0 && (clock & 3) != 3, EINVAL);
  return ClockKind::processor;
}

int64_t read_processor_time(Thread& thread) {
  Clock& clock = thread.kernel.clock;
  if (clock.real()) return thread.process.processor_time = Clock::host_processor_time();
  const int64_t before = clock.monotonic();
  return thread.process.processor_time += clock.read() - before;
}

int64_t read_clock(Thread& thread, int id) {
  Clock& clock = thread.kernel.clock;
  const ClockKind kind = kind_of(id);
  if (kind == ClockKind::processor) return read_processor_time(thread);
  return clock.read() + (kind == ClockKind::realtime ? clock.epoch() : 0);
}

// How long it is until a clock shows this time.
int64_t until(const Thread& thread, int id, int64_t time) {
  const Clock& clock = thread.kernel.clock;
  const ClockKind kind = kind_of(id);
  if (kind == ClockKind::processor) return time - thread.process.processor_time;
  return time - (kind == ClockKind::realtime ? clock.realtime() : clock.monotonic());
}

Result sys_clock_gettime(Thread& thread, int id, Pointer<Timespec> time) {
  thread.memory().store(time, Timespec::of(read_clock(thread, id)));
  return 0;
}

Result sys_clock_getres(Thread& thread, int id, Pointer<Timespec> resolution) {
  kind_of(id);
  if (resolution) thread.memory().store(resolution, {0, 1});
  return 0;
}

Result sys_gettimeofday(Thread& thread, Pointer<Timeval> time, Pointer<uint64_t> zone) {
  if (time) thread.memory().store(time, Timeval::of(read_clock(thread, CLOCK_REALTIME)));
  if (zone) thread.memory().store(zone, 0);
  return 0;
}

Result sys_time(Thread& thread, Pointer<int64_t> copy) {
  const int64_t seconds = read_clock(thread, CLOCK_REALTIME) / kSecond;
  if (copy) thread.memory().store(copy, seconds);
  return seconds;
}

Result sys_set_clock(Thread& /*thread*/) { return -EPERM; }

Result sys_times(Thread& thread, Pointer<std::array<int64_t, 4>> times) {
  constexpr int64_t kTick = kSecond / 100;
  const int64_t own = read_processor_time(thread);
  if (times)
    thread.memory().store(times, {own / kTick, 0, thread.process.children_time / kTick, 0});
  return thread.kernel.clock.monotonic() / kTick;
}

Result sys_getrusage(Thread& thread, int who, Pointer<Usage> usage) {
  require(who == RUSAGE_SELF || who == RUSAGE_THREAD || who == RUSAGE_CHILDREN, EINVAL);
  const int64_t time =
      who == RUSAGE_CHILDREN ? thread.process.children_time : read_processor_time(thread);
  thread.memory().store(usage, {Timeval::of(time)});
  return 0;
}

Result sys_clock_nanosleep(Thread& thread, int id, int flags, Pointer<Timespec> time,
                           Pointer<Timespec> left) {
  const bool absolute = (flags & TIMER_ABSTIME) != 0;
  if (!thread.call.resumed) {
    require(kind_of(id) != ClockKind::processor, EINVAL);
    const int64_t total = thread.memory().load(time).total();
    thread.set_timeout(absolute ? until(thread, id, total) : total);
  }
  if (thread.timed_out()) return 0;
  if (thread.call.interrupted && left && !absolute) {
    thread.memory().store(left, Timespec::of(thread.kernel.clock.left(thread.call.deadline)));
  }
  return thread.block({"time to pass", nullptr, OnSignal::interrupt});
}

Result sys_nanosleep(Thread& thread, Pointer<Timespec> time, Pointer<Timespec> left) {
  return sys_clock_nanosleep(thread, CLOCK_MONOTONIC, 0, time, left);
}

// A guest's struct itimerval or itimerspec.
template <typename Time>
struct Setting {
  Time interval;
  Time first;
};

template <typename Time>
Setting<Time> setting_of(const Thread& thread, const Timer& timer) {
  return {Time::of(timer.interval), Time::of(time_left(thread.kernel.clock, timer))};
}

template <typename Time>
Result set_timer(Thread& thread, Timer& timer, const Setting<Time>& wanted, bool absolute,
                 Pointer<Setting<Time>> previous) {
  const int64_t interval = wanted.interval.total();
  int64_t first = wanted.first.total();
  if (previous) thread.memory().store(previous, setting_of<Time>(thread, timer));
  if (absolute && first != 0)
    first = std::min<int64_t>(until(thread, timer.clock, first), kNever / 2);
  const bool stops = wanted.first.total() == 0;
  timer.interval = stops ? 0 : interval;
  timer.overruns = 0;
  start_timer(thread.kernel.clock, timer, stops || first != 0 ? first : -1);
  thread.kernel.attention = true;
  return 0;
}

Timer& interval_timer(Thread& thread, int which) {
  constexpr int kSignals[] = {SIGALRM, SIGVTALRM, SIGPROF};
  require(which >= ITIMER_REAL && which <= ITIMER_PROF, EINVAL);
  Timer& timer = thread.process.timers[-1 - which];
  timer.clock = which == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID;
  timer.signal = kSignals[which];
  return timer;
}

Result sys_setitimer(Thread& thread, int which, Pointer<Setting<Timeval>> wanted,
                     Pointer<Setting<Timeval>> previous) {
  return set_timer(thread, interval_timer(thread, which),
                   wanted ? thread.memory().load(wanted) : Setting<Timeval>{}, false, previous);
}

Result sys_getitimer(Thread& thread, int which, Pointer<Setting<Timeval>> setting) {
  thread.memory().store(setting, setting_of<Timeval>(thread, interval_timer(thread, which)));
  return 0;
}

Result sys_alarm(Thread& thread, uint32_t seconds) {
  Timer& timer = interval_timer(thread, ITIMER_REAL);
  const int64_t left = time_left(thread.kernel.clock, timer);
  set_timer<Timeval>(thread, timer, {.first = {seconds, 0}}, false, {});
  return left == 0 ? 0 : std::max<int64_t>((left + kSecond / 2) / kSecond, 1);
}

// The start of a guest's struct sigevent.
struct Notification {
  uint64_t value;
  int32_t signal;
  int32_t method;
  int32_t thread;
};

Result sys_timer_create(Thread& thread, int clock, Pointer<Notification> pointer,
                        Pointer<int> result) {
  Process& process = thread.process;
  kind_of(clock);
  require(process.timers.size() < process.limits[RLIMIT_SIGPENDING].soft, EAGAIN);
  int id = thread.call.apart ? Timer::kFirstApart : process.next_timer;
  while (process.timers.contains(id)) ++id;
  const Notification how = pointer
                               ? thread.memory().load(pointer)
                               : Notification{static_cast<uint64_t>(id), SIGALRM, SIGEV_SIGNAL, 0};
  Timer timer{.clock = clock, .value = how.value};
  if (how.method == SIGEV_THREAD_ID) {
    const Thread* target = thread.kernel.find_thread(how.thread);
    require(target != nullptr && &target->process == &process, EINVAL);
    timer.thread = how.thread;
  } else {
    require(how.method == SIGEV_SIGNAL || how.method == SIGEV_NONE || how.method == SIGEV_THREAD,
            EINVAL);
  }
  if (how.method != SIGEV_NONE) {
    require(how.signal >= 1 && how.signal <= kSignalCount, EINVAL);
    timer.signal = how.signal;
  }
  thread.memory().store(result, id);
  process.timers[id] = timer;
  if (!thread.call.apart) process.next_timer = id + 1;
  return 0;
}

Timer& posix_timer(Thread& thread, int id) {
  require(id >= 0 && thread.process.timers.contains(id), EINVAL);
  return thread.process.timers[id];
}

Result sys_timer_settime(Thread& thread, int id, int flags, Pointer<Setting<Timespec>> wanted,
                         Pointer<Setting<Timespec>> previous) {
  return set_timer(thread, posix_timer(thread, id), thread.memory().load(wanted),
                   (flags & TIMER_ABSTIME) != 0, previous);
}

Result sys_timer_gettime(Thread& thread, int id, Pointer<Setting<Timespec>> setting) {
  thread.memory().store(setting, setting_of<Timespec>(thread, posix_timer(thread, id)));
  return 0;
}

Result sys_timer_getoverrun(Thread& thread, int id) { return posix_timer(thread, id).overruns; }

Result sys_timer_delete(Thread& thread, int id) {
  posix_timer(thread, id);
  thread.process.timers.erase(id);
  return 0;
}

}  // namespace

Rows time_calls() {
  using enum Type;
  constexpr const char* kProcessorTime = "processor time moves only when it is read";
  constexpr const char* kRefused = "always EPERM";
  return {
      row<sys_clock_gettime>("clock_gettime", {integer, address}).partial(kProcessorTime),
      row<sys_clock_getres>("clock_getres", {integer, address}),
      row<sys_gettimeofday>("gettimeofday", {address, address}),
      row<sys_time>("time", {address}),
      row<sys_set_clock>("clock_settime", {integer, timespec}).partial(kRefused),
      row<sys_set_clock>("settimeofday", {address, address}).partial(kRefused),
      row<sys_times>("times", {address}).partial(kProcessorTime),
      row<sys_getrusage>("getrusage", {integer, address}).partial("user time only"),
      row<sys_clock_nanosleep>("clock_nanosleep", {integer, hex, timespec, address})
          .partial("not on processor-time clocks"),
      row<sys_nanosleep>("nanosleep", {timespec, address}),
      row<sys_setitimer>("setitimer", {integer, four_words, address}),
      row<sys_getitimer>("getitimer", {integer, address}),
      row<sys_alarm>("alarm", {integer}),
      row<sys_timer_create>("timer_create", {integer, signal_event, timer_out}),
      row<sys_timer_settime>("timer_settime", {timer, hex, four_words, address}),
      row<sys_timer_gettime>("timer_gettime", {timer, address}),
      row<sys_timer_getoverrun>("timer_getoverrun", {timer}),
      row<sys_timer_delete>("timer_delete", {timer}),
  };
}

}  // namespace rewritelab::emu
