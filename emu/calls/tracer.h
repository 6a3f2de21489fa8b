// `--trace`: one line on stderr for each system call, in the manner of strace.
//
// A line appears when its call ends. What the call reads is decoded as it begins, since execve
// and others destroy it.
#pragma once

#include "emu/calls/table.h"

namespace rewritelab::emu {

// Nothing that a terminal would act on gets through.
std::string quoted(std::string_view bytes);
// For a type that needs no other argument and no result.
std::string show_value(Thread& thread, Type type, uint64_t value);

class Tracer {
 public:
  void enter(Thread& thread);
  void leave(Thread& thread, Result result);
  // A signal handler interrupted the call, which will be made again.
  void restart(Thread& thread);

 private:
  void print(Thread& thread, Result result, const std::string& outcome);

  std::map<const Thread*, std::vector<std::string>> arguments_;
};

}  // namespace rewritelab::emu
