// What the kernel needs from emu/files/ and emu/net/ besides a FileSystem.
#pragma once

#include "emu/calls/table.h"

namespace rewritelab::emu {

Rows transfer_calls();
Rows descriptor_calls();
Rows name_calls();
Rows status_calls();
Rows poll_calls();
Rows event_calls();
Rows socket_calls();

// Adds /proc and /sys. Call it once, before the first guest starts.
void mount_kernel_folders(Kernel& kernel);

// An open(2) flag word, between the guest's values and the host's.
int open_flags_from_guest(const isa::Machine& machine, uint32_t flags);
uint32_t open_flags_to_guest(const isa::Machine& machine, int flags);

}  // namespace rewritelab::emu
