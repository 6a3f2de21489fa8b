// Inserted code on riscv64. It spills below the stack pointer; there are no flags to keep.
#include "isa/riscv64/architecture.h"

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

void spill(Assembler& out, Register first, Register second) {
  out.word(addi(kSp, kSp, -16));
  out.note_stack_depth(16);
  out.word(sd(first, kSp, 0));
  out.word(sd(second, kSp, 8));
}

void unspill(Assembler& out, Register first, Register second) {
  out.word(ld(first, kSp, 0));
  out.word(ld(second, kSp, 8));
  out.word(addi(kSp, kSp, 16));
  out.note_stack_depth(0);
}

// Leaves its address in t1.
void find_mirror_entry(Assembler& out, uint64_t base) {
  out.link(Form::kLoad, base, kT1);
  out.word(shift_left(kT2, kSp, 32));
  out.word(shift_right(kT2, kT2, 32));
  out.word(add(kT1, kT1, kT2));
}

class RiscvHooks final : public Hooks {
 public:
  void call_runtime(uint64_t thunk, uint64_t function, Assembler& out) const override {
    spill(out, kT1, kRa);
    out.link(Form::kAddress, function, kT1);
    out.link(Form::kCall, thunk);
    unspill(out, kT1, kRa);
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

  void copy_return_address(uint64_t base, Assembler& out) const override {
    spill(out, kT1, kT2);
    find_mirror_entry(out, base);
    out.word(sd(kRa, kT1, 0));
    unspill(out, kT1, kT2);
  }

  void compare_return_address(const Instruction&, uint64_t base, uint64_t on_mismatch,
                              Assembler& out) const override {
    const Label equal = out.new_label();
    spill(out, kT1, kT2);
    find_mirror_entry(out, base);
    out.word(ld(kT1, kT1, 0));
    out.link(Form::kBranch, equal, if_equal(kT1, kRa));
    out.link(Form::kCall, on_mismatch);
    out.bind(equal);
    unspill(out, kT1, kT2);
  }
};

}  // namespace

const Hooks& hooks() {
  static const RiscvHooks instance;
  return instance;
}

}  // namespace rewritelab::isa::riscv64
