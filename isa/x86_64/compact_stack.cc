// The traditional shadow stack on x86_64. The gs segment starts at the thread's stack, so registers
// hold only offsets. Each sequence takes effect with its last store; a signal restarts it.
#include "isa/compact_stack.h"

#include "isa/x86_64/architecture.h"
#include "isa/x86_64/hooks.h"

namespace rewritelab::isa::x86_64 {
namespace {

using Form = Link::Form;

constexpr int32_t kSpillDepth = kRedZone + 24;  // the flags, r11 and rax
constexpr uint32_t kIfNotBelow = 3;
constexpr uint8_t kAddress = 0x8d;  // lea

// The instruction with %gs:COMPACT_TOP and r11.
void with_top(Assembler& out, uint8_t opcode) {
  out.bytes({0x65, 0x4c, opcode, 0x1c, 0x25});
  out.word(COMPACT_TOP);
}

// The instruction with %gs:field(%r11), and a register or the rest of its opcode.
void with_entry(Assembler& out, bool wide, uint8_t opcode, Register number, uint8_t field) {
  out.bytes({0x65, static_cast<uint8_t>((wide ? 0x49 : 0x41) | bit(number, 3) << 2), opcode,
             static_cast<uint8_t>(0x43 | (number & 7) << 3), field});
}

class Sequence {
 public:
  Sequence(const CompactStep& step, Assembler& out)
      : step_(step),
        out_(out),
        keeps_flags_((step.free & kFlags) != kFlags),
        spills_(keeps_flags_ || (step.free & kSpareRegister) == 0 ||
                (step.pushes() && !step.is_called)),
        depth_(spills_ ? kSpillDepth : 0),
        sp_(spills_ ? kRax : kRsp),
        slow_(out.new_label()),
        done_(out.new_label()) {}

  void emit(const CompactRuntime& runtime) {
    const bool borrows_rax = step_.pushes() && !spills_;
    if (spills_) spill();
    if (borrows_rax) move_stack(out_, kStore, kRax, -8);
    out_.note_stack_depth(depth_ + kRestarts);
    if (spills_) move_stack(out_, kAddress, kRax, depth_);
    with_top(out_, kLoad);
    step_.pushes() ? push() : leave();
    out_.note_stack_depth(depth_);
    out_.bind(done_);
    if (borrows_rax) move_stack(out_, kLoad, kRax, -8);
    if (spills_) unspill();
    if (!step_.pushes() && !step_.uses_address()) return;
    out_.set_aside({[slow = slow_, done = done_, depth = depth_, request = step_.request(spills_),
                     thunk = runtime.thunk, function = runtime.slow_path](Assembler& aside) {
      aside.bind(slow);
      aside.note_stack_depth(depth);
      aside.bytes({0x41, 0xbb});  // mov $request, %r11d
      aside.word(request);
      call_thunk(thunk, function, depth, aside);
      aside.jump(done);
    }});
  }

 private:
  void step_to(int32_t depth, std::initializer_list<uint8_t> instruction = {}) {
    out_.bytes(instruction);
    out_.note_stack_depth(depth);
  }

  void spill() {
    const int32_t skipped = keeps_flags_ ? kRedZone : kRedZone + 8;
    move_stack_pointer(out_, -skipped);
    step_to(skipped);
    if (keeps_flags_) step_to(kRedZone + 8, {0x9c});  // pushf
    step_to(kRedZone + 16, {0x41, 0x53});             // push %r11
    step_to(kSpillDepth, {0x50});                     // push %rax
  }

  void unspill() {
    step_to(kRedZone + 16, {0x58});
    step_to(kRedZone + 8, {0x41, 0x5b});
    if (keeps_flags_) step_to(kRedZone, {0x9d});
    move_stack_pointer(out_, keeps_flags_ ? kRedZone : kRedZone + 8);
    step_to(0);
  }

  void push() {
    out_.bytes({0x41, 0x83, 0xc3, COMPACT_ENTRY_SIZE, 0x41, 0x81, 0xfb});  // add, cmp with %r11d
    out_.word(1 << COMPACT_LIMIT_BITS);
    out_.link(Form::kBranch, slow_, kIfNotBelow);
    with_entry(out_, true, kStore, sp_, COMPACT_SP);
    move_stack(out_, kLoad, kRax, depth_);
    with_entry(out_, true, kStore, kRax, COMPACT_ADDRESS);
    with_entry(out_, false, 0xc7, 0, COMPACT_TAG);  // movl
    out_.word(step_.tag);
    with_top(out_, kStore);
  }

  void leave() {
    const Label other = step_.uses_address() ? slow_ : done_;
    with_entry(out_, true, kCompare, sp_, COMPACT_SP);
    out_.link(Form::kBranch, other, kIfNotEqual);
    with_entry(out_, false, 0x81, 7, COMPACT_TAG);  // cmpl
    out_.word(step_.tag);
    out_.link(Form::kBranch, other, kIfNotEqual);
    if (step_.uses_address()) {
      with_entry(out_, true, kLoad, kR11, COMPACT_ADDRESS);
      move_stack(out_, step_.has(COMPACT_CHECKS) ? kCompare : kStore, kR11, depth_);
      if (step_.has(COMPACT_CHECKS)) out_.link(Form::kBranch, slow_, kIfNotEqual);
    }
    if (!step_.has(COMPACT_POPS)) return;
    out_.bytes({0x65, 0x48, 0x83, 0x2c, 0x25});  // subq from the top
    out_.word(COMPACT_TOP);
    out_.bytes({COMPACT_ENTRY_SIZE});
    if (!step_.has(COMPACT_ZEROES)) return;
    out_.note_stack_depth(depth_ + kRestarts);
    with_top(out_, kLoad);
    with_entry(out_, true, 0xc7, 0, COMPACT_ENTRY_SIZE + COMPACT_ADDRESS);
    out_.word(0);
  }

  const CompactStep& step_;
  Assembler& out_;
  bool keeps_flags_, spills_;
  int32_t depth_;
  Register sp_;  // holds the stack pointer of the function's entry
  Label slow_, done_;
};

class X86CompactStack final : public CompactStack {
 public:
  void emit(const CompactStep& step, const CompactRuntime& runtime, Assembler& out) const override {
    Sequence(step, out).emit(runtime);
  }
  std::optional<int> vfork() const override { return 58; }
};

}  // namespace

const CompactStack& compact_stack() {
  static const X86CompactStack instance;
  return instance;
}

}  // namespace rewritelab::isa::x86_64
