// Making, removing and moving names. In a writable folder the host goes first, so that a change
// that it refuses leaves no trace. FIFOs and sockets are only ever made in memory.
#pragma once

#include "emu/files/paths.h"

namespace rewritelab::emu {

// `mode` holds the type. `text` is what a symlink says.
InodePointer make_file(Volume& volume, const Target& target, uint32_t mode,
                       const std::string& text = "");
void make_link(Volume& volume, const Location& file, const Target& target);
void remove_name(Volume& volume, const Target& target, bool directory);
// `flags` are those of renameat2.
void move_name(Volume& volume, const Target& from, const Target& to, unsigned flags);

}  // namespace rewritelab::emu
