// Inserted code on riscv64. It spills below the stack pointer; there are no flags to keep.
#include "isa/riscv64/hooks.h"

namespace rewritelab::isa::riscv64 {
namespace {

using Form = Link::Form;

constexpr uint32_t shift_left(Register to, Register from, int count) {
  return i_type(0x13, 1, to, from, count);
}
constexpr uint32_t shift_right(Register to, Register from, int count) {
  return i_type(0x13, 5, to, from, count);
}
constexpr uint32_t add(Register to, Register first, Register second) {
  return i_type(0x33, 0, to, first, second);
}

// Two registers to work with, spilled for as long as this lives unless they are free.
class Borrowed {
 public:
  Borrowed(Temporaries free, Assembler& out, Register in_use = kNoRegister)
      : spilled((free & kBothTemporaries) != kBothTemporaries || in_use == kT5 || in_use == kT6),
        first(spilled && in_use != kT1 && in_use != kT2 ? kT1 : kT5),
        second(first + 1),
        out_(out) {
    if (spilled) spill(out, first, second);
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() {
    if (spilled) unspill(out_, first, second);
  }

  const bool spilled;
  const Register first, second;

 private:
  Assembler& out_;
};

// Leaves its address in the first register.
void find_mirror_entry(Assembler& out, const Mirror& mirror, const Borrowed& borrowed) {
  const Register entry = borrowed.first, index = borrowed.second;
  out.link(mirror.pointer == 0 ? Form::kHidden : Form::kLoad, mirror.pointer, entry);
  if (borrowed.spilled) out.word(addi(index, kSp, 16));
  out.word(shift_left(index, borrowed.spilled ? index : kSp, 32));
  out.word(shift_right(index, index, 32));
  out.word(add(entry, entry, index));
}

class RiscvHooks final : public Hooks {
 public:
  void call_runtime(uint64_t thunk, uint64_t function, Assembler& out) const override {
    call_thunk(thunk, function, 0, out);
  }

  void jump_unless_syscall(int number, Label other, Assembler& out) const override {
    const Label match = out.new_label();
    out.word(addi(kA7, kA7, -number));
    out.link(Form::kBranch, match, if_equal(kA7, kZero));
    out.word(addi(kA7, kA7, number));
    out.jump(other);
    out.bind(match);
    out.word(addi(kA7, kA7, number));
  }

  void copy_return_address(const Mirror& mirror, Temporaries free, Assembler& out) const override {
    const Borrowed borrowed(free, out);
    find_mirror_entry(out, mirror, borrowed);
    out.word(sd(kRa, borrowed.first, 0));
    if (mirror.pointer == 0 && !borrowed.spilled) out.word(addi(borrowed.first, kZero, 0));
  }

  void compare_return_address(const Instruction&, const Mirror& mirror, uint64_t on_mismatch,
                              Temporaries free, Assembler& out) const override {
    const Label equal = out.new_label();
    const Borrowed borrowed(free, out);
    find_mirror_entry(out, mirror, borrowed);
    if (mirror.zeroing) {
      out.word(ld(borrowed.second, borrowed.first, 0));
      out.word(sd(kZero, borrowed.first, 0));
      out.word(addi(borrowed.first, borrowed.second, 0));
    } else {
      out.word(ld(borrowed.first, borrowed.first, 0));
    }
    out.link(Form::kBranch, equal, if_equal(borrowed.first, kRa));
    out.link(Form::kCall, on_mismatch);
    out.bind(equal);
  }

  void restore_return_address(const Instruction&, const Mirror& mirror, Temporaries free,
                              Assembler& out) const override {
    const Borrowed borrowed(free, out);
    find_mirror_entry(out, mirror, borrowed);
    out.word(ld(kRa, borrowed.first, 0));
    if (mirror.zeroing) out.word(sd(kZero, borrowed.first, 0));
  }

  void check_target(const Instruction& branch, const TargetCheck& check, Temporaries free,
                    Assembler& out) const override {
    const Borrowed borrowed(free, out, branch.source);
    const Register first = borrowed.first, second = borrowed.second;
    const int32_t depth = borrowed.spilled ? 16 : 0;
    const auto distance = static_cast<int32_t>(8 * check.salt - kTargetCacheDistance);
    const uint32_t find_target = addi(second, branch.source, static_cast<int>(branch.immediate));
    const Label unknown = out.new_label(), known = out.new_label();
    out.word(find_target);
    out.word(shift_left(second, second, 48));
    out.word(shift_right(second, second, 45));
    out.link(Form::kHidden, {}, first);
    out.word(add(first, first, second));
    out.word(load_upper(second, distance));
    out.word(add(first, first, second));
    out.word(ld(first, first, distance));
    out.word(find_target);
    out.link(Form::kBranch, {unknown, first}, condition(1, first, second));
    out.bind(known);
    const auto ask = [=](Assembler& aside) {
      aside.bind(unknown);
      aside.note_stack_depth(depth);
      aside.word(load_upper(first, static_cast<int32_t>(check.tag)));
      aside.word(addi(first, first, static_cast<int32_t>(check.tag)));
      spill(aside, second, first, depth);
      call_thunk(check.thunk, check.function, depth + 16, aside);
      aside.word(addi(kSp, kSp, 16));
      aside.note_stack_depth(depth);
      aside.jump({known, first});
    };
    out.set_aside({ask, true});
  }
};

}  // namespace

const Hooks& hooks() {
  static const RiscvHooks instance;
  return instance;
}

}  // namespace rewritelab::isa::riscv64
