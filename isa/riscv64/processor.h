// The riscv64 processor. machine.cc has its set-up and traps, signal_frame.cc its signal frames.
#pragma once

#include "isa/processor.h"

namespace rewritelab::isa::riscv64 {

class UserProcessor final : public Processor {
 public:
  explicit UserProcessor(Surroundings& surroundings);

  void enter_user_mode() override;
  std::optional<Fault> explain(int interrupt) override;
  bool enter_handler(const HandlerCall& call) override;
  std::optional<SignalContext> leave_handler() override;

 private:
  void install_overrides();
};

}  // namespace rewritelab::isa::riscv64
