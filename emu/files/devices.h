// /dev. None of it is the host's, but for the terminal that the guest inherited.
#pragma once

#include "emu/files/directory.h"

namespace rewritelab::emu {

void mount_devices(Volume& volume);

}  // namespace rewritelab::emu
