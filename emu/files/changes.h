// What the overlay holds that the host does not: the tree after the run against the tree before.
#pragma once

#include "emu/files/volume.h"

namespace rewritelab::emu {

std::vector<FileChange> find_changes(Volume& volume);

}  // namespace rewritelab::emu
