// System V shared memory. Keys and ids belong to the run; the host's segments are out of reach.
#pragma once

#include "emu/calls/table.h"

namespace rewritelab::emu {

Rows shared_memory_calls();

}  // namespace rewritelab::emu
