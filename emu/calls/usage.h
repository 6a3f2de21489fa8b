// A guest's struct rusage. Only the user time is ever filled in.
#pragma once

#include "emu/kernel/clock.h"

namespace rewritelab::emu {

struct Usage {
  Timeval user;
  Timeval system;
  uint64_t counts[14] = {};
};

}  // namespace rewritelab::emu
