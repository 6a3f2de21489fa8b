// The libraries of a program that stands in for another.
//
// A loader takes $ORIGIN from /proc/self/exe, which names the other program. So each `*.libs`
// folder beside the stand-in is also shown beside that one, where it is no change and is not
// listed.
#pragma once

namespace rewritelab::emu {

class Inode;
struct Volume;

void mount_stand_in_libraries(Volume& volume);
bool is_unlisted(const Inode& inode);

}  // namespace rewritelab::emu
