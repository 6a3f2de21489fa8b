// The traditional shadow stack on aarch64. Inserted code only calls a stub of compact_stack.S, with
// the tag in x16 and the return address in x17. If x16 comes back as zero, it takes the slow path.
#include "isa/compact_stack.h"

#include "isa/aarch64/architecture.h"
#include "isa/aarch64/hooks.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

using Form = Link::Form;

void load_constant(Assembler& out, Register to, uint32_t value) {
  out.word(move_half(to, value, false));
  out.word(move_half(to, value >> 16, true));
}

class ArmCompactStack final : public CompactStack {
 public:
  void emit(const CompactStep& step, const CompactRuntime& runtime, Assembler& out) const override {
    const bool spills = (step.free & kBothTemporaries) != kBothTemporaries;
    const bool is_signed = step.uses_address() && authenticates(step.exit);
    const int32_t depth = spills ? 16 : 0;
    const Label slow = out.new_label(), done = out.new_label();
    if (is_signed) out.word(kStripSignature);
    if (spills) spill(out, kX16, kX17);
    load_constant(out, kX16, step.tag);
    out.word(move(kX17, kLr));
    out.link(Form::kCall, runtime.stub(step.stub(spills)));
    out.note_stack_depth(depth + kRestarts);
    out.word(move(kLr, kX17));
    out.note_stack_depth(depth);
    out.link(Form::kBranch, slow, if_zero(kX16));
    out.bind(done);
    if (spills) unspill(out, kX16, kX17);
    if (is_signed) out.word(signature_for(step.exit));
    out.set_aside({[=, request = step.request(spills), thunk = runtime.thunk,
                    function = runtime.slow_path](Assembler& aside) {
      aside.bind(slow);
      aside.note_stack_depth(depth);
      load_constant(aside, kX17, request);
      call_thunk(thunk, function, depth, aside);
      aside.jump(done);
    }});
  }

  bool changes_thread(ByteView instruction) const override {
    constexpr uint32_t kSetThreadPointer = 0xd51bd040;  // msr tpidr_el0
    return instruction.size() == 4 &&
           (load<uint32_t>(instruction.data()) & ~31U) == kSetThreadPointer;
  }
};

}  // namespace

const CompactStack& compact_stack() {
  static const ArmCompactStack instance;
  return instance;
}

}  // namespace rewritelab::isa::aarch64
