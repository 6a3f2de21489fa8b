// Hands every rt_sigaction call to the runtime, which puts its own handler in front.
#include "rewriters/signals/pass.h"

namespace rewritelab::rewriters {
namespace {

class SignalPass final : public Pass {
 public:
  explicit SignalPass(const PassContext& context)
      : context_(context), listing_(context.module.listing) {}

  bool wants(Index index) const override {
    return listing_[index].flow == Flow::kSyscall && !listing_[index].has(kFinal) &&
           listing_.constant_before(index, listing_.architecture.syscall_number)
                   .value_or(number()) == number();
  }

  void before(Index, isa::Label after, isa::Assembler& out) const override {
    const isa::Label other = out.new_label();
    context_.hooks().jump_unless_syscall(number(), other, out);
    context_.call_runtime("change_signal_action", out);
    out.jump(after);
    out.bind(other);
  }

 private:
  int number() const { return listing_.architecture.syscalls.rt_sigaction; }

  PassContext context_;
  const Listing& listing_;
};

}  // namespace

std::unique_ptr<Pass> make_signal_pass(const PassContext& context) {
  return std::make_unique<SignalPass>(context);
}

}  // namespace rewritelab::rewriters
