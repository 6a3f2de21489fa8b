// Only settings pass to the host. What would reach a host process (TIOCSTI types into the user's
// shell; a new window size or foreground group sends signals) is refused or stays in the emulator.
// The requests and their structures are the same on every ISA that we run or run on.
#include "emu/files/terminal.h"

#include <asm/termbits.h>
#include <sys/ioctl.h>

#include "emu/files/host_folder.h"
#include "emu/files/host_stream.h"

namespace rewritelab::emu {
namespace {

template <typename Settings>
Result get(Thread& thread, int descriptor, uint32_t request, Buffer argument) {
  Settings settings{};
  host_checked(::ioctl(descriptor, request, &settings));
  thread.memory().store(argument.as<Settings>(), settings);
  return 0;
}

template <typename Settings>
Result set(Thread& thread, int descriptor, uint32_t request, Buffer argument) {
  const Settings settings = thread.memory().load(argument.as<Settings>());
  return host_checked(::ioctl(descriptor, request, &settings));
}

}  // namespace

Result control_terminal(Thread& thread, OpenFile& file, uint32_t request, Buffer argument) {
  auto* terminal = dynamic_cast<HostStream*>(&file.inode());
  if (!terminal || !terminal->is_terminal()) return -ENOTTY;
  const int descriptor = terminal->descriptor();
  if (terminal->foreground_group == 0) terminal->foreground_group = thread.process.group;
  switch (request) {
    case TCGETS: return get<termios>(thread, descriptor, request, argument);
    case TCGETS2: return get<termios2>(thread, descriptor, request, argument);
    case TIOCGWINSZ: return get<winsize>(thread, descriptor, request, argument);
    case TIOCOUTQ: return get<int>(thread, descriptor, request, argument);
    case TCSETS:
    case TCSETSW:
    case TCSETSF: return set<termios>(thread, descriptor, request, argument);
    case TCSETS2:
    case TCSETSW2:
    case TCSETSF2: return set<termios2>(thread, descriptor, request, argument);
    case TCFLSH: return host_checked(::ioctl(descriptor, request, argument.address));
    case TCSBRK: return host_checked(::ioctl(descriptor, request, 1));  // drains, sends no break
    case TIOCGPGRP: thread.memory().store(argument.as<int>(), terminal->foreground_group); return 0;
    case TIOCSPGRP: terminal->foreground_group = thread.memory().load(argument.as<int>()); return 0;
    case TIOCGSID: thread.memory().store(argument.as<int>(), thread.process.session); return 0;
    case TCXONC:
    case TIOCSWINSZ: return 0;
    default: return -ENOTTY;
  }
}

}  // namespace rewritelab::emu
