// Time as guests see it. All times are nanoseconds.
//
// The virtual clock moves when it is read and when a deadline passes, never with the instructions
// that run: a rewritten program must read the same times as its original. Running code still
// brings a deadline nearer, through a second, hidden count of work done.
//
// A coarse clock moves once in many readings, and not for a timer that work has brought about, so
// that a few more of either do not show.
#pragma once

#include <cstdint>
#include <limits>

#include "emu/files/failure.h"

namespace rewritelab::emu {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

constexpr int64_t kCoarseDraws = 4096;

struct Timespec {
  int64_t seconds = 0;
  int64_t nanoseconds = 0;

  static Timespec of(int64_t time) { return {time / kSecond, time % kSecond}; }
  // Throws EINVAL for a malformed value. Very long times are cut to a century.
  int64_t total() const {
    constexpr int64_t kCentury = 100LL * 365 * 86400;
    require(seconds >= 0 && nanoseconds >= 0 && nanoseconds < kSecond, EINVAL);
    return (seconds < kCentury ? seconds : kCentury) * kSecond + nanoseconds;
  }
};

struct Timeval {
  int64_t seconds = 0;
  int64_t microseconds = 0;

  static Timeval of(int64_t time) { return {time / kSecond, time % kSecond / 1000}; }
  int64_t total() const {
    require(microseconds >= 0 && microseconds < 1'000'000, EINVAL);
    return Timespec{seconds, microseconds * 1000}.total();
  }
};

// It passes when either count is reached.
struct Deadline {
  int64_t time = kNever;  // monotonic
  int64_t work = kNever;

  explicit operator bool() const { return time != kNever; }
};

class Clock {
 public:
  explicit Clock(bool real, bool coarse = false);

  bool real() const { return real_; }
  // These two leave the clock as it is.
  int64_t monotonic() const;
  int64_t realtime() const { return monotonic() + epoch_; }
  // CLOCK_REALTIME minus CLOCK_MONOTONIC.
  int64_t epoch() const { return epoch_; }
  // A guest's own reading of the monotonic clock; no two are equal, unless it is coarse.
  int64_t read();
  // How often it was read or a timer rang.
  int64_t draws() const { return readings_ + rings_; }
  static int64_t host_processor_time();

  Deadline after(int64_t duration) const;
  Deadline at(int64_t monotonic_time) const { return after(monotonic_time - monotonic()); }
  // Once it has said yes, the clock shows the deadline's time or later.
  bool passed(const Deadline& deadline);
  // The same, for a timer.
  bool rings(const Deadline& deadline);
  int64_t left(const Deadline& deadline) const;

  void add_work(int64_t duration) { work_ += duration; }
  int64_t work() const { return work_; }
  void skip_to(int64_t monotonic_time);

 private:
  bool real_;
  bool coarse_;
  int64_t readings_ = 0;
  int64_t rings_ = 0;
  int64_t now_;
  int64_t epoch_;
  int64_t work_ = 0;
};

}  // namespace rewritelab::emu
