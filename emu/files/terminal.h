// The ioctl requests that a guest may make of the terminal that it inherited.
#pragma once

#include "emu/kernel/process.h"

namespace rewritelab::emu {

// ENOTTY for any other file or request.
Result control_terminal(Thread& thread, OpenFile& file, uint32_t request, Buffer argument);

}  // namespace rewritelab::emu
