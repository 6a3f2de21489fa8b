// The x86_64 processor. machine.cc has its set-up and traps, signal_frame.cc its signal frames.
#pragma once

#include "isa/processor.h"

namespace rewritelab::isa::x86_64 {

struct Registers;

class UserProcessor final : public Processor {
 public:
  explicit UserProcessor(Surroundings& surroundings);
  ~UserProcessor() override;

  void enter_user_mode() override;
  std::optional<Fault> explain(int interrupt) override;
  void describe_access(Fault& fault, int protection) override;
  int64_t own_call(uint64_t first, uint64_t second) override;
  bool enter_handler(const HandlerCall& call) override;
  std::optional<SignalContext> leave_handler() override;

  // Brings MXCSR up to date with the arithmetic that has been done.
  static void gather_exception_flags();

 private:
  void install_overrides();
  void hook_instructions();
  Registers save() const;
  void restore(const Registers& registers);
  void reset_floating_point();
  void forget_exception();

  uc_context* clean_ = nullptr;
};

}  // namespace rewritelab::isa::x86_64
