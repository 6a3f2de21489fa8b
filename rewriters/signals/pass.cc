// Hands every rt_sigaction call to the runtime, which puts its own handler in front. A runtime with
// a signal of its own gets rt_sigprocmask too.
#include "rewriters/signals/pass.h"

#include <algorithm>

namespace rewritelab::rewriters {
namespace {

class SignalPass final : public Pass {
 public:
  explicit SignalPass(const PassContext& context)
      : context_(context), listing_(context.module.listing) {
    const auto& numbers = listing_.architecture.syscalls;
    if (context.policy.has(LAYOUT_LIVE)) {
      stand_ins_ = {{numbers.rt_sigaction, "change_live_action"},
                    {numbers.rt_sigprocmask, "change_live_mask"}};
    } else if (context.policy.shadow.is_traditional) {
      stand_ins_ = {{numbers.rt_sigaction, "change_compact_action"}};
    } else {
      stand_ins_ = {{numbers.rt_sigaction, "change_signal_action"}};
    }
  }

  bool wants(Index index) const override {
    return listing_[index].flow == Flow::kSyscall && !listing_[index].has(kFinal) &&
           std::ranges::any_of(stand_ins_,
                               [&](const StandIn& each) { return may_be(index, each); });
  }

  void before(Index index, isa::Label after, isa::Assembler& out) const override {
    out.remark("hands a change of signal handlers or masks to the runtime, which hides moved code");
    for (const StandIn& stand_in : stand_ins_) {
      if (!may_be(index, stand_in)) continue;
      const isa::Label other = out.new_label();
      context_.hooks().jump_unless_syscall(stand_in.number, other, out);
      context_.call_runtime(stand_in.function, out);
      out.jump(after);
      out.bind(other);
    }
  }

 private:
  struct StandIn {
    int number;
    std::string_view function;
  };

  bool may_be(Index index, const StandIn& stand_in) const {
    return listing_.constant_before(index, listing_.architecture.syscall_number)
               .value_or(stand_in.number) == stand_in.number;
  }

  PassContext context_;
  const Listing& listing_;
  std::vector<StandIn> stand_ins_;
};

}  // namespace

std::unique_ptr<Pass> make_signal_pass(const PassContext& context) {
  return std::make_unique<SignalPass>(context);
}

}  // namespace rewritelab::rewriters
