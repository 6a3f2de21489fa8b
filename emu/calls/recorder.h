// The record of a run's system calls: one line for each, in the order in which they ended.
//
//   thread, name, module, offset, the sender's module and offset, the signal that cut it short,
//   file position, the signals that were blocked when it began, result, arguments…
//
// Tabs part the fields; recorded_values.h describes the last two. The module, an index into
// Outcome::modules, and the offset say where the instruction lies. The position is where a regular
// file stood after a write to it. A call that is restarted appears once, and one that never ends
// does not appear.
//
// A call made in Options::relays has a sender if the thread came there by an overwritten
// system-call instruction: that one. Both fields are empty for any other call.
#pragma once

#include "emu/calls/recorded_values.h"
#include "emu/cpu/trail.h"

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
    std::optional<Origin> sender;
    uint64_t blocked;
    std::vector<Origin> callers;
    std::vector<std::string> arguments;
  };

  bool wanted(const Call& call) const;
  void tally(const Thread& thread, const Origin& site, const std::optional<Origin>& sender);
  std::string index_of(const std::string& module);

  Kernel& kernel_;
  RecordedValues values_;
  std::vector<bool> unrecorded_, unrecorded_apart_;  // by number
  Extents apart_;
  std::map<const Thread*, Begun> begun_;
  std::map<std::string, size_t> modules_;
  struct Used {
    uint64_t calls = 0, bytes = 0;
  };
  Used used_, used_apart_;
};

}  // namespace rewritelab::emu
