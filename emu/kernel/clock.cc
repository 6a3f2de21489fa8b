#include "emu/kernel/clock.h"

#include <algorithm>
#include <ctime>

namespace rewritelab::emu {
namespace {

constexpr int64_t kUptime = 1000 * kSecond;
constexpr int64_t kNewYear2026 = 1'767'225'600 * kSecond;
constexpr int64_t kTick = 1000;

int64_t host_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace

Clock::Clock(bool real, bool coarse)
    : real_(real),
      coarse_(coarse),
      now_(kUptime),
      epoch_(real ? host_time(CLOCK_REALTIME) - host_time(CLOCK_MONOTONIC)
                  : kNewYear2026 - kUptime) {}

int64_t Clock::monotonic() const { return real_ ? host_time(CLOCK_MONOTONIC) : now_; }

int64_t Clock::host_processor_time() { return host_time(CLOCK_PROCESS_CPUTIME_ID); }

int64_t Clock::read() {
  const int64_t step = coarse_ ? kCoarseDraws : 1;
  if (++readings_ % step == 0) now_ += step * kTick;
  return monotonic();
}

Deadline Clock::after(int64_t duration) const {
  constexpr int64_t kLatest = kNever / 2;  // leaves room to add the epoch
  duration = std::clamp<int64_t>(duration, -kLatest, kLatest);
  return {std::min(monotonic() + duration, kLatest), real_ ? kNever : work_ + duration};
}

bool Clock::passed(const Deadline& deadline) {
  if (!deadline) return work_ >= deadline.work;
  if (work_ >= deadline.work) skip_to(deadline.time);
  return monotonic() >= deadline.time;
}

bool Clock::rings(const Deadline& deadline) {
  const bool due = (coarse_ && work_ >= deadline.work) || passed(deadline);
  rings_ += due ? 1 : 0;
  return due;
}

int64_t Clock::left(const Deadline& deadline) const {
  return std::max<int64_t>(deadline.time - monotonic(), 0);
}

void Clock::skip_to(int64_t monotonic_time) { now_ = std::max(now_, monotonic_time); }

}  // namespace rewritelab::emu
