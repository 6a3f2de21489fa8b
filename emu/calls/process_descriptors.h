// Descriptors that stand for a process. An id is never used twice, so they need hold nothing else.
#pragma once

#include "emu/calls/table.h"

namespace rewritelab::emu {

int add_process_descriptor(Thread& thread, int id, int flags);
// The id of its process, which may be gone. Throws EBADF for any other kind of descriptor.
int process_behind(Thread& thread, int descriptor);

Rows process_descriptor_calls();

}  // namespace rewritelab::emu
