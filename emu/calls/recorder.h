// The record of a run's system calls: one line for each, in the order in which they ended.
//
//   thread, name, module, offset, the signal that cut it short, file position, result, arguments…
//
// Tabs part the fields; recorded_values.h describes the last two. The module, an index into
// Outcome::modules, and the offset say where the instruction lies. The position is where a regular
// file stood after a write to it. A call that is restarted appears once, and one that never ends
// does not appear.
#pragma once

#include "emu/calls/recorded_values.h"
#include "emu/cpu/profile.h"

namespace rewritelab::emu {

class Recorder {
 public:
  Recorder(Kernel& kernel, const std::vector<const SystemCall*>& calls);

  // Inside the hook. What the call reads is taken now, since execve and close destroy it.
  void enter(Thread& thread);
  void leave(Thread& thread, Result result);

 private:
  struct Begun {
    Origin site;
    std::vector<Origin> callers;
    std::vector<std::string> arguments;
  };

  bool wanted(const Call& call) const;

  Kernel& kernel_;
  RecordedValues values_;
  std::vector<bool> unrecorded_;  // by number
  std::map<const Thread*, Begun> begun_;
  std::map<std::string, size_t> modules_;
  uint64_t count_ = 0;
};

}  // namespace rewritelab::emu
