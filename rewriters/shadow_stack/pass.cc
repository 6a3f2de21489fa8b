// Each entry copies its return address to the place in the mirror that the stack pointer selects,
// and each exit compares the two or takes the copy. There is no second stack pointer to keep in
// step, so longjmp, exceptions, signals and threads need no code of their own.
#include "rewriters/shadow_stack/pass.h"

#include "rewriters/runtime/module.h"

namespace rewritelab::rewriters {
namespace {

class ShadowStack final : public Pass {
 public:
  explicit ShadowStack(const PassContext& context)
      : context_(context),
        hidden_(context.policy.has(LAYOUT_HIDES_MIRROR)),
        on_mismatch_(context.runtime.address_of("shadow_mismatch")) {
    if (!hidden_) {
      mirror_.pointer =
          context.runtime.address_of("this_module") + offsetof(module_record, shadow_mirror);
    }
  }

  void at_start(isa::Assembler& out) const override {
    if (hidden_) return;
    context_.call_runtime(context_.policy.shadow.is_fixed ? "fixed_shadow_start" : "shadow_start",
                          out);
  }

  bool wants_entries(const Function& function) const override {
    if (context_.frames.leads_to_exposed_exit[context_.module.number_of(function)]) return true;
    // The entry check must see who called a function that may resume some other frame.
    for (Index index = function.begin; hidden_ && index < function.end; ++index) {
      if ((context_.frames.roles[index] & Frames::kSwitchesStack) != 0 ||
          context_.module.listing[index].flow == Flow::kSyscall) {
        return true;
      }
    }
    return false;
  }
  void at_entry(Index index, isa::Assembler& out) const override {
    out.remark("shadow stack: copies the return address to the shadow stack");
    context_.hooks().copy_return_address(mirror_, context_.free.before(index), out);
  }

  bool wants(Index index) const override {
    return (context_.frames.roles[index] & Frames::kExposedExit) != 0;
  }
  void before(Index index, isa::Label, isa::Assembler& out) const override {
    const Instruction exit = context_.module.listing.decode(index);
    const isa::Mirror mirror{mirror_.pointer, clears(exit)};
    const isa::Temporaries free = context_.free.before(index);
    if (context_.policy.shadow.overwrites) {
      out.remark("shadow stack: replaces the return address by its copy");
      context_.hooks().restore_return_address(exit, mirror, free, out);
    } else {
      out.remark("shadow stack: stops the program unless the return address equals its copy");
      context_.hooks().compare_return_address(exit, mirror, on_mismatch_, free, out);
    }
  }

  std::string_view gap(const Function& function) const override {
    return context_.frames.doubts[context_.module.number_of(function)];
  }

 private:
  bool clears(const Instruction& exit) const {
    // The entry check takes an entry that is still there as the sign of a live frame.
    if (hidden_) return exit.flow == Flow::kReturn;
    // What looks like an indirect tail call may be a switch, and the function not yet at its end.
    return context_.policy.shadow.zeroes && exit.flow != Flow::kIndirectJump;
  }

  PassContext context_;
  bool hidden_;
  isa::Mirror mirror_;
  uint64_t on_mismatch_;
};

}  // namespace

std::unique_ptr<Pass> make_shadow_stack(const PassContext& context) {
  return std::make_unique<ShadowStack>(context);
}

}  // namespace rewritelab::rewriters
