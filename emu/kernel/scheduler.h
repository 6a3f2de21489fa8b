// Gives the threads their turns, in an order and of a length that the seed decides.
#pragma once

#include "emu/kernel/dispatcher.h"
#include "emu/kernel/random.h"

namespace rewritelab::emu {

class Scheduler {
 public:
  explicit Scheduler(Kernel& kernel);

  // Returns at a limit, or once the first process has ended and nobody holds its output any more.
  void run(Thread& first);

 private:
  bool can_run(Thread& thread);
  Thread* choose();
  int64_t choose_slice();
  void take_turn(Thread& thread);
  void give_host_a_moment(const Thread& thread);
  void idle();
  void report_deadlock();

  Kernel& kernel_;
  Dispatcher dispatcher_;
  Random random_;
  int last_thread_ = 0;
  bool host_is_prompt_ = true;
};

}  // namespace rewritelab::emu
