// Inserted code on aarch64. It spills below the stack pointer, and keeps the flags by branching
// only with cbz.
#include "isa/aarch64/hooks.h"

#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

using Form = Link::Form;

constexpr Register kZeroRegister = 31;
constexpr uint32_t subtract_immediate(Register to, Register from, uint32_t value) {
  return add_immediate(to, from, value) | 1 << 30;
}
constexpr uint32_t exclusive_or(Register to, Register first, Register second) {
  return 0xca000000 | second << 16 | first << 5 | to;
}
// str and ldr at [x16, w17, uxtw].
constexpr uint32_t store_mirror(Register from) {
  return 0xf8204800 | kX17 << 16 | kX16 << 5 | from;
}
constexpr uint32_t load_mirror(Register to) { return store_mirror(to) | 1 << 22; }

constexpr uint32_t add_pages(Register to, uint32_t count) {
  return add_immediate(to, to, count) | 1 << 22;
}
void find_mirror_entry(Assembler& out, const Mirror& mirror, bool spilled) {
  out.link(mirror.pointer == 0 ? Form::kHidden : Form::kLoad, mirror.pointer, kX16);
  out.word(add_immediate(kX17, kSp, spilled ? 16 : 0));
}

class ArmHooks final : public Hooks {
 public:
  void call_runtime(uint64_t thunk, uint64_t function, Assembler& out) const override {
    call_thunk(thunk, function, 0, out);
  }

  void jump_unless_syscall(int number, Label other, Assembler& out) const override {
    const Label match = out.new_label();
    out.word(subtract_immediate(kX8, kX8, number));
    out.link(Form::kBranch, match, if_zero(kX8));
    out.word(add_immediate(kX8, kX8, number));
    out.jump(other);
    out.bind(match);
    out.word(add_immediate(kX8, kX8, number));
  }

  void copy_return_address(const Mirror& mirror, Temporaries free, Assembler& out) const override {
    const bool spills = (free & kBothTemporaries) != kBothTemporaries;
    if (spills) spill(out, kX16, kX17);
    find_mirror_entry(out, mirror, spills);
    out.word(store_mirror(kLr));
    if (mirror.pointer == 0 && !spills) out.word(move_half(kX16, 0, false));
    if (spills) unspill(out, kX16, kX17);
  }

  void compare_return_address(const Instruction& exit, const Mirror& mirror, uint64_t on_mismatch,
                              Temporaries free, Assembler& out) const override {
    const bool spills = (free & kBothTemporaries) != kBothTemporaries;
    const bool still_signed = authenticates(exit);
    const Label equal = out.new_label();
    if (spills) spill(out, kX16, kX17);
    find_mirror_entry(out, mirror, spills);
    if (mirror.zeroing) {
      out.word(0x8b314210);  // add x16, x16, w17, uxtw
      out.word(0xf9400211);  // ldr x17, [x16]
      out.word(0xf900021f);  // str xzr, [x16]
      out.word(move(kX16, kX17));
    } else {
      out.word(load_mirror(kX16));
    }
    if (still_signed) {
      out.word(move(kX17, kLr));
      out.word(kStripSignature);
    }
    out.word(exclusive_or(kX16, kX16, kLr));
    if (still_signed) out.word(move(kLr, kX17));
    out.link(Form::kBranch, equal, if_zero(kX16));
    out.link(Form::kCall, on_mismatch);
    out.bind(equal);
    if (spills) unspill(out, kX16, kX17);
  }

  void restore_return_address(const Instruction& exit, const Mirror& mirror, Temporaries free,
                              Assembler& out) const override {
    const bool spills = (free & kBothTemporaries) != kBothTemporaries;
    if (spills) spill(out, kX16, kX17);
    find_mirror_entry(out, mirror, spills);
    out.word(load_mirror(kLr));
    if (mirror.zeroing) out.word(store_mirror(kZeroRegister));
    if (spills) unspill(out, kX16, kX17);
    if (authenticates(exit)) out.word(signature_for(exit));
  }

  void check_target(const Instruction& branch, const TargetCheck& check, Temporaries free,
                    Assembler& out) const override {
    const Register target = branch.source;
    const Register first = target == kX16 || target == kX17 ? kX16 - 2 : kX16, second = first + 1;
    const bool spills = first != kX16 || (free & kBothTemporaries) != kBothTemporaries;
    const int32_t depth = spills ? 16 : 0;
    const Label unknown = out.new_label(), known = out.new_label();
    if (spills) spill(out, first, second);
    out.word(0x92403c00 | target << 5 | second);  // and second, target, 0xffff
    if (check.salt % 4096 != 0) out.word(add_immediate(second, second, check.salt % 4096));
    if (check.salt / 4096 != 0) out.word(add_pages(second, check.salt / 4096));
    out.link(Form::kHidden, {}, first);
    out.word(add_pages(first, kTargetCacheDistance / 4096) | 1 << 30);  // sub
    out.word(0xf8607800 | second << 16 | first << 5 | first);           // ldr, scaled
    out.word(exclusive_or(first, first, target));
    out.link(Form::kBranch, unknown, if_zero(first) | 1 << 24);
    out.bind(known);
    if (spills) unspill(out, first, second);
    const auto ask = [=](Assembler& aside) {
      aside.bind(unknown);
      aside.note_stack_depth(depth);
      aside.word(move_half(first, check.tag, false));
      aside.word(move_half(first, check.tag >> 16, true));
      spill(aside, target, first, depth);
      call_thunk(check.thunk, check.function, depth + 16, aside);
      aside.word(add_immediate(kSp, kSp, 16));
      aside.note_stack_depth(depth);
      aside.jump(known);
    };
    out.set_aside({ask, true});
  }
};

}  // namespace

const Hooks& hooks() {
  static const ArmHooks instance;
  return instance;
}

}  // namespace rewritelab::isa::aarch64
