// A timer on a processor-time clock has a deadline in work alone, so it stands still while the
// guests sleep.
#include "emu/kernel/timers.h"

#include <algorithm>
#include <ctime>

#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

bool counts_work(const Timer& timer) {
  return timer.clock == CLOCK_PROCESS_CPUTIME_ID || timer.clock == CLOCK_THREAD_CPUTIME_ID ||
         timer.clock < 0;
}

SignalInfo* find_queued(PendingSignals& pending, int id) {
  for (SignalInfo& info : pending.queue) {
    if (info.code == SI_TIMER && static_cast<int32_t>(info.source) == id) return &info;
  }
  return nullptr;
}

void fire(Kernel& kernel, Process& process, int id, Timer& timer) {
  int64_t missed = 0;
  int64_t next = timer.interval;
  if (timer.interval != 0 && timer.deadline) {
    const int64_t late = std::max<int64_t>(kernel.clock.monotonic() - timer.deadline.time, 0);
    missed = late / timer.interval;
    next -= late % timer.interval;
  }
  start_timer(kernel.clock, timer, next);
  if (timer.signal == 0) return;
  if (id < 0) {
    signal_process(process, {.number = timer.signal, .code = SI_KERNEL});
    return;
  }
  Thread* thread = timer.thread != 0 ? kernel.find_thread(timer.thread) : nullptr;
  if (timer.thread != 0 && thread == nullptr) return;
  // A timer has one signal in the queue at most, and counts the rest.
  SignalInfo* queued = find_queued(thread != nullptr ? thread->pending : process.pending, id);
  if (queued != nullptr) missed += timer.overruns + 1LL;
  timer.overruns = static_cast<int>(std::min<int64_t>(missed, std::numeric_limits<int>::max()));
  const SignalInfo info{.number = timer.signal,
                        .code = SI_TIMER,
                        .source = SignalInfo::pair(id, timer.overruns),
                        .value = timer.value};
  if (queued != nullptr) {
    *queued = info;
  } else if (thread != nullptr) {
    signal_thread(*thread, info);
  } else {
    signal_process(process, info);
  }
}

}  // namespace

void start_timer(Clock& clock, Timer& timer, int64_t duration) {
  if (duration == 0) {
    timer.deadline = {};
  } else {
    timer.deadline =
        counts_work(timer) ? Deadline{.work = clock.work() + duration} : clock.after(duration);
  }
}

int64_t time_left(const Clock& clock, const Timer& timer) {
  constexpr int64_t kAlmostDue = 1000;  // zero would mean that it is stopped
  if (timer.deadline) return std::max(clock.left(timer.deadline), kAlmostDue);
  return timer.deadline.work == kNever ? 0
                                       : std::max(timer.deadline.work - clock.work(), kAlmostDue);
}

void fire_timers(Kernel& kernel) {
  for (const auto& [process_id, process] : kernel.processes) {
    for (auto& [id, timer] : process->timers) {
      const bool is_due = id >= Timer::kFirstApart
                              ? kernel.clock.work() >= timer.deadline.work ||
                                    kernel.clock.monotonic() >= timer.deadline.time
                              : kernel.clock.rings(timer.deadline);
      if (is_due) fire(kernel, *process, id, timer);
    }
  }
}

Deadline next_timer(const Kernel& kernel) {
  Deadline first;
  for (const auto& [process_id, process] : kernel.processes) {
    for (const auto& [id, timer] : process->timers) {
      if (timer.signal != 0 && timer.deadline.time < first.time) first = timer.deadline;
    }
  }
  return first;
}

}  // namespace rewritelab::emu
