// The packets that look at a stopped process or change it, and do not let it run.
#pragma once

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

// An empty answer tells gdb that we do not know the packet. Throws std::invalid_argument.
std::string answer_query(Thread& thread, std::string_view packet);

// The protocol numbers signals in its own way. Both give 0 for 0.
int to_gdb_signal(int signal);
int from_gdb_signal(uint64_t number);

}  // namespace rewritelab::emu
