// Interval timers and POSIX timers, once they are set.
#pragma once

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

// A duration of zero stops the timer.
void start_timer(Clock& clock, Timer& timer, int64_t duration);
int64_t time_left(const Clock& clock, const Timer& timer);
// Sends the signals of those that are due.
void fire_timers(Kernel& kernel);
// The first deadline that can pass while nothing runs, and that a guest would notice.
Deadline next_timer(const Kernel& kernel);

}  // namespace rewritelab::emu
