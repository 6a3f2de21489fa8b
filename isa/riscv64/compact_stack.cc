// The traditional shadow stack on riscv64. Inserted code only calls a stub of compact_stack.S, with
// the tag in t5 and the return address in t6. If t5 comes back as zero, it takes the slow path.
#include "isa/compact_stack.h"

#include "isa/riscv64/architecture.h"
#include "isa/riscv64/hooks.h"

namespace rewritelab::isa::riscv64 {
namespace {

using Form = Link::Form;

void load_constant(Assembler& out, Register to, uint32_t value) {
  out.word(load_upper(to, static_cast<int32_t>(value)));
  out.word(i_type(0x1b, 0, to, to, static_cast<int32_t>(value)));  // addiw
}

class RiscvCompactStack final : public CompactStack {
 public:
  void emit(const CompactStep& step, const CompactRuntime& runtime, Assembler& out) const override {
    const bool spills = (step.free & kBothTemporaries) != kBothTemporaries;
    const int32_t depth = spills ? 16 : 0;
    const Label slow = out.new_label(), done = out.new_label();
    if (spills) spill(out, kT5, kT6);
    load_constant(out, kT5, step.tag);
    out.word(addi(kT6, kRa, 0));
    out.note_stack_depth(depth + kRestarts);
    out.link(Form::kCall, runtime.stub(step.stub(spills)));
    out.note_stack_depth(depth + kRestarts);
    out.word(addi(kRa, kT6, 0));
    out.note_stack_depth(depth);
    out.link(Form::kBranch, {slow, kT6}, if_equal(kT5, kZero));
    out.bind(done);
    if (spills) unspill(out, kT5, kT6);
    out.set_aside({[=, request = step.request(spills), thunk = runtime.thunk,
                    function = runtime.slow_path](Assembler& aside) {
      aside.bind(slow);
      aside.note_stack_depth(depth);
      load_constant(aside, kT6, request);
      call_thunk(thunk, function, depth, aside);
      aside.jump({done, kT6});
    }});
  }

  bool changes_thread(ByteView instruction) const override {
    return bits(load<uint16_t>(instruction.data()), 11, 7) == kTp &&
           (decode(instruction, 0).writes & set_of(kTp)) != 0;
  }
};

}  // namespace

const CompactStack& compact_stack() {
  static const RiscvCompactStack instance;
  return instance;
}

}  // namespace rewritelab::isa::riscv64
