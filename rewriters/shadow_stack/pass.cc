// Each entry copies its return address to the place in the mirror that the stack pointer selects,
// and each exit compares the two. There is no second stack pointer to keep in step, so longjmp,
// exceptions, signals and threads need no code of their own.
#include "rewriters/shadow_stack/pass.h"

#include "rewriters/runtime/module.h"

namespace rewritelab::rewriters {
namespace {

class ShadowStack final : public Pass {
 public:
  explicit ShadowStack(const PassContext& context)
      : context_(context),
        mirror_(context.runtime.address_of("this_module") + offsetof(module_record, shadow_mirror)),
        on_mismatch_(context.runtime.address_of("shadow_mismatch")) {}

  void at_start(isa::Assembler& out) const override { context_.call_runtime("shadow_start", out); }

  bool wants_entries(const Function& function) const override {
    return context_.frames.leads_to_exposed_exit[context_.module.number_of(function)];
  }
  void at_entry(Index index, isa::Assembler& out) const override {
    context_.hooks().copy_return_address(mirror_, context_.free.before(index), out);
  }

  bool wants(Index index) const override {
    return (context_.frames.roles[index] & Frames::kExposedExit) != 0;
  }
  void before(Index index, isa::Label, isa::Assembler& out) const override {
    context_.hooks().compare_return_address(context_.module.listing.decode(index), mirror_,
                                            on_mismatch_, context_.free.before(index), out);
  }

  std::string_view gap(const Function& function) const override {
    return context_.frames.doubts[context_.module.number_of(function)];
  }

 private:
  PassContext context_;
  uint64_t mirror_, on_mismatch_;
};

}  // namespace

std::unique_ptr<Pass> make_shadow_stack(const PassContext& context) {
  return std::make_unique<ShadowStack>(context);
}

}  // namespace rewritelab::rewriters
