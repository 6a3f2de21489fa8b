// The aarch64 processor. machine.cc has its set-up and traps, signal_frame.cc its signal frames.
#pragma once

#include "isa/processor.h"

namespace rewritelab::isa::aarch64 {

// Unicorn numbers x29 and x30 apart from the others.
constexpr int general_register(int number) {
  return number == 29   ? UC_ARM64_REG_X29
         : number == 30 ? UC_ARM64_REG_X30
                        : UC_ARM64_REG_X0 + number;
}

class UserProcessor final : public Processor {
 public:
  explicit UserProcessor(Surroundings& surroundings);

  void configure() override;
  void enter_user_mode() override;
  std::optional<Fault> explain(int interrupt) override;
  void describe_access(Fault& fault, int protection) override;
  bool enter_handler(const HandlerCall& call) override;
  std::optional<SignalContext> leave_handler() override;

 private:
  void install_overrides();
  bool emulate(uint32_t instruction);
};

}  // namespace rewritelab::isa::aarch64
