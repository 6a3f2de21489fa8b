// Inserted code on aarch64. It spills below the stack pointer, and keeps the flags by branching
// only with cbz.
#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

using Form = Link::Form;

constexpr uint32_t kStripSignature = 0xd50320ff;  // xpaclri

constexpr uint32_t subtract_immediate(Register to, Register from, uint32_t value) {
  return add_immediate(to, from, value) | 1 << 30;
}
constexpr uint32_t move(Register to, Register from) { return add_immediate(to, from, 0); }
constexpr uint32_t exclusive_or(Register to, Register first, Register second) {
  return 0xca000000 | second << 16 | first << 5 | to;
}
// str and ldr at [x16, w17, uxtw].
constexpr uint32_t store_mirror(Register from) {
  return 0xf8204800 | kX17 << 16 | kX16 << 5 | from;
}
constexpr uint32_t load_mirror(Register to) { return store_mirror(to) | 1 << 22; }

void spill(Assembler& out, Register first, Register second) {
  out.word(push_pair(first, second));
  out.note_stack_depth(16);
}

void unspill(Assembler& out, Register first, Register second) {
  out.word(pop_pair(first, second));
  out.note_stack_depth(0);
}

void find_mirror_entry(Assembler& out, uint64_t base, bool spilled) {
  out.link(Form::kLoad, base, kX16);
  out.word(add_immediate(kX17, kSp, spilled ? 16 : 0));
}

class ArmHooks final : public Hooks {
 public:
  void call_runtime(uint64_t thunk, uint64_t function, Assembler& out) const override {
    spill(out, kX16, kLr);
    out.link(Form::kAddress, function, kX16);
    out.link(Form::kCall, thunk);
    unspill(out, kX16, kLr);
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

  void copy_return_address(uint64_t base, Temporaries free, Assembler& out) const override {
    const bool spills = (free & kBothTemporaries) != kBothTemporaries;
    if (spills) spill(out, kX16, kX17);
    find_mirror_entry(out, base, spills);
    out.word(store_mirror(kLr));
    if (spills) unspill(out, kX16, kX17);
  }

  void compare_return_address(const Instruction& exit, uint64_t base, uint64_t on_mismatch,
                              Temporaries free, Assembler& out) const override {
    const bool spills = (free & kBothTemporaries) != kBothTemporaries;
    const bool still_signed = exit.flow == Flow::kReturn && bit(load<uint32_t>(exit.bytes), 11);
    const Label equal = out.new_label();
    if (spills) spill(out, kX16, kX17);
    find_mirror_entry(out, base, spills);
    out.word(load_mirror(kX16));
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
};

}  // namespace

const Hooks& hooks() {
  static const ArmHooks instance;
  return instance;
}

}  // namespace rewritelab::isa::aarch64
