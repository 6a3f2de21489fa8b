#include "emu/kernel/clock.h"

#include <catch2/catch.hpp>

using namespace rewritelab::emu;

TEST_CASE("work does not show on the virtual clock") {
  Clock idle(false);
  Clock busy(false);
  busy.add_work(5 * kSecond);
  const int64_t first = idle.read();
  CHECK(busy.read() == first);
  CHECK(idle.read() > first);
}

TEST_CASE("only the work done since a deadline was set brings it nearer") {
  Clock clock(false);
  clock.add_work(5 * kSecond);
  const int64_t start = clock.monotonic();
  const Deadline deadline = clock.after(kSecond);
  clock.add_work(kSecond - 1);
  CHECK_FALSE(clock.passed(deadline));
  clock.add_work(1);
  CHECK(clock.passed(deadline));
  CHECK(clock.monotonic() == start + kSecond);
}

TEST_CASE("the longest timeout does not wrap around") {
  Clock clock(false);
  CHECK_FALSE(clock.passed(clock.after(Timespec{kNever, 0}.total())));
}
