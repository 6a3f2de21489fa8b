// Takes a system call from the registers to its handler and back.
//
// Most calls are served inside Unicorn's hook, and the guest runs on. The CPU stops only for one
// that waits, needs all the registers, or gives the scheduler something to do.
#pragma once

#include "emu/calls/recorder.h"
#include "emu/calls/table.h"
#include "emu/calls/tracer.h"
#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

class Dispatcher {
 public:
  explicit Dispatcher(Kernel& kernel);

  // Inside the hook.
  void begin(Thread& thread);
  // After every stop of the CPU.
  void serve_postponed(Thread& thread);
  // Gives a waiting call another try, or ends it for a signal handler.
  void resume(Thread& thread);

 private:
  void serve(Thread& thread);
  void finish(Thread& thread, Result result);
  void restart(Thread& thread);

  Kernel& kernel_;
  std::vector<const SystemCall*> calls_;
  std::optional<Tracer> tracer_;
  std::optional<Recorder> recorder_;
  bool postponed_ = false;
};

}  // namespace rewritelab::emu
