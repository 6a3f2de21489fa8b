#include "rewriters/randomization/pass.h"

#include "isa/errors.h"
#include "rewriters/analysis/thread_exit.h"

namespace rewritelab::rewriters {
namespace {

class LayoutPass final : public Pass {
 public:
  explicit LayoutPass(const PassContext& context)
      : context_(context),
        listing_(context.module.listing),
        live_(context.policy.has(LAYOUT_LIVE)) {}

  bool lets_code_stay() const override { return false; }
  bool protects_pages() const override { return true; }

  void check_left(const Function& function) const override {
    const auto& numbers = listing_.architecture.syscalls;
    for (Index index = function.begin; live_ && index < function.end; ++index) {
      if (listing_[index].flow != Flow::kSyscall || !listing_[index].has(kReached)) continue;
      const auto number = number_at(index);
      if (number == numbers.clone || number == numbers.clone3 || number == numbers.rt_sigaction) {
        throw Refusal(listing_.address(index),
                      "a function that cannot move starts threads or sets signal handlers, "
                      "which a change of layout would miss");
      }
    }
  }

  void at_start(isa::Assembler& out) const override { context_.call_runtime("start_layout", out); }

  bool wants(Index index) const override {
    if (!live_ || listing_[index].flow != Flow::kSyscall) return false;
    const auto& numbers = listing_.architecture.syscalls;
    const auto number = number_at(index);
    return number != numbers.rt_sigaction && number != numbers.rt_sigprocmask;
  }

  void before(Index index, isa::Label, isa::Assembler& out) const override {
    out.remark("re-randomization: tells the runtime that this thread is in no body, and may sleep");
    context_.call_runtime(frees_own_stack(listing_, index) ? "unmap_and_exit" : "enter_system_call",
                          out);
  }

  void after_syscall(Index, isa::Assembler& out) const override {
    out.remark("re-randomization: lets the runtime change the layout, or catch up with a change");
    context_.call_runtime("leave_system_call", out);
  }

 private:
  std::optional<int64_t> number_at(Index index) const {
    return listing_.constant_before(index, listing_.architecture.syscall_number);
  }

  PassContext context_;
  const Listing& listing_;
  bool live_;
};

}  // namespace

std::unique_ptr<Pass> make_layout_pass(const PassContext& context) {
  return std::make_unique<LayoutPass>(context);
}

}  // namespace rewritelab::rewriters
