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

// Two registers to work with, spilled for as long as this lives unless they are free.
class Borrowed {
 public:
  Borrowed(Temporaries free, Assembler& out)
      : spilled((free & kBothTemporaries) != kBothTemporaries),
        first(spilled ? kT1 : kT5),
        second(spilled ? kT2 : kT6),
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
void find_mirror_entry(Assembler& out, uint64_t base, const Borrowed& borrowed) {
  const Register entry = borrowed.first, index = borrowed.second;
  out.link(Form::kLoad, base, entry);
  if (borrowed.spilled) out.word(addi(index, kSp, 16));
  out.word(shift_left(index, borrowed.spilled ? index : kSp, 32));
  out.word(shift_right(index, index, 32));
  out.word(add(entry, entry, index));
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

  void copy_return_address(uint64_t base, Temporaries free, Assembler& out) const override {
    const Borrowed borrowed(free, out);
    find_mirror_entry(out, base, borrowed);
    out.word(sd(kRa, borrowed.first, 0));
  }

  void compare_return_address(const Instruction&, uint64_t base, uint64_t on_mismatch,
                              Temporaries free, Assembler& out) const override {
    const Label equal = out.new_label();
    const Borrowed borrowed(free, out);
    find_mirror_entry(out, base, borrowed);
    out.word(ld(borrowed.first, borrowed.first, 0));
    out.link(Form::kBranch, equal, if_equal(borrowed.first, kRa));
    out.link(Form::kCall, on_mismatch);
    out.bind(equal);
  }
};

}  // namespace

const Hooks& hooks() {
  static const RiscvHooks instance;
  return instance;
}

}  // namespace rewritelab::isa::riscv64
