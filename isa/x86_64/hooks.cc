// Inserted code on x86_64. Where the flags are live, it uses only mov, lea, not and jrcxz.
//
// The gs segment starts at the mirror. Spills go to the mirror's expired entries, just below the
// present one, so the stack and its red zone stay untouched; a signal handler's entries lie lower.
#include "isa/x86_64/hooks.h"

#include <algorithm>

#include "isa/bits.h"

namespace rewritelab::isa::x86_64 {
namespace {

using Form = Link::Form;

constexpr uint8_t kStoreConstant = 0xc7;  // with register 0, and four bytes after it

// As move_stack, for the mirror, through %gs and %esp. AMD's processors forward stores to loads by
// base register and displacement alone, so without the skew they mistake an entry for the return
// address and start over: that doubles the time of code with many calls.
void move_mirror(Assembler& out, uint8_t direction, Register number, int32_t offset) {
  constexpr int32_t kSkew = -0x5a48;
  out.bytes({0x65, 0x67});
  move_stack(out, direction, number, offset + kSkew);
}

// An instruction on `number` and on whatever holds the target of an indirect branch or a return.
void with_target(Assembler& out, const Instruction& branch, std::initializer_list<uint8_t> opcode,
                 Register number) {
  constexpr std::array<uint8_t, 3> kJumpThroughStack{0xff, 0x24, 0x24};
  const ByteView bytes = branch.flow == Flow::kReturn ? ByteView(kJumpThroughStack) : branch.view();
  const auto operation = std::ranges::find(bytes, 0xff);
  uint8_t rex = 0x48 | bit(number, 3) << 2;
  for (const uint8_t prefix : ByteView(bytes.begin(), operation)) {
    if (prefix == 0x64 || prefix == 0x65 || prefix == 0x67) out.bytes({prefix});
    if (prefix >> 4 == 4) rex |= prefix & 3;
  }
  out.bytes({rex});
  out.bytes(opcode);
  out.bytes({static_cast<uint8_t>((operation[1] & 0xc7) | (number & 7) << 3)});
  if (branch.pc_relative) {
    out.link(Form::kField, branch.access);
  } else {
    out.bytes({operation + 2, bytes.end()});
  }
}

class X86Hooks final : public Hooks {
 public:
  void call_runtime(uint64_t thunk, uint64_t function, Assembler& out) const override {
    call_thunk(thunk, function, 0, out);
  }

  // The system call is about to overwrite rcx anyway.
  void jump_unless_syscall(int number, Label other, Assembler& out) const override {
    const Label match = out.new_label();
    out.bytes({0x8d, 0x88});  // lea -number(%rax), %ecx
    out.word(-number);
    out.link(Form::kBranch, match, kIfRcxZero);
    out.jump(other);
    out.bind(match);
  }

  void copy_return_address(const Mirror&, Temporaries free, Assembler& out) const override {
    const bool spills = (free & kSpareRegister) == 0;
    if (spills) move_mirror(out, kStore, kR11, -8);
    move_stack(out, kLoad, kR11, 0);
    move_mirror(out, kStore, kR11, 0);
    if (spills) move_mirror(out, kLoad, kR11, -8);
  }

  void compare_return_address(const Instruction&, const Mirror& mirror, uint64_t on_mismatch,
                              Temporaries free, Assembler& out) const override {
    const bool clears = mirror.zeroing;
    if ((free & kFlags) != kFlags) return compare_keeping_flags(on_mismatch, clears, out);
    const bool spills = (free & kSpareRegister) == 0;
    const Label different = out.new_label();
    if (spills) move_mirror(out, kStore, kR11, -8);
    move_stack(out, kLoad, kR11, 0);
    move_mirror(out, clears ? kExclusiveOr : kCompare, kR11, 0);
    out.link(Form::kBranch, different, kIfNotEqual);
    if (spills) move_mirror(out, kLoad, kR11, -8);
    out.set_aside({[=](Assembler& aside) {
      aside.bind(different);
      aside.link(Form::kCall, on_mismatch);
    }});
  }

  void restore_return_address(const Instruction&, const Mirror& mirror, Temporaries free,
                              Assembler& out) const override {
    const bool spills = (free & kSpareRegister) == 0;
    if (spills) move_mirror(out, kStore, kR11, -8);
    move_mirror(out, kLoad, kR11, 0);
    move_stack(out, kStore, kR11, 0);
    if (mirror.zeroing) {
      move_mirror(out, kStoreConstant, 0, 0);
      out.word(0);
    }
    if (spills) move_mirror(out, kLoad, kR11, -8);
  }

  // Where the flags are live, only the runtime looks at the cache.
  void check_target(const Instruction& branch, const TargetCheck& check, Temporaries free,
                    Assembler& out) const override {
    Register spare = kR11;
    while (((branch.pointers | set_of(branch.source)) & set_of(spare)) != 0) --spare;
    const bool spills = spare != kR11 || (free & kSpareRegister) == 0;
    const Label unknown = out.new_label(), known = out.new_label();
    // After a switch of stacks, the entry at -8 is what shows that the frame is live.
    if (spills) move_mirror(out, kStore, spare, -16);
    if ((free & kFlags) == kFlags) {
      const auto low = static_cast<uint8_t>((spare & 7) << 3);
      with_target(out, branch, {0x0f, 0xb7}, spare);  // movzwq
      // mov %gs:distance(, spare, 8), spare
      out.bytes(
          {0x65, 0x4e, kLoad, static_cast<uint8_t>(low | 4), static_cast<uint8_t>(low | 0xc5)});
      out.word(8 * check.salt - kTargetCacheDistance);
      with_target(out, branch, {kCompare}, spare);
      out.link(Form::kBranch, unknown, kIfNotEqual);
    } else {
      out.jump(unknown);
    }
    out.bind(known);
    if (spills) move_mirror(out, kLoad, spare, -16);
    const auto ask = [=](Assembler& aside) {
      constexpr int32_t kDepth = kRedZone + 16;
      aside.bind(unknown);
      with_target(aside, branch, {kLoad}, spare);
      move_stack_pointer(aside, -kDepth);
      aside.note_stack_depth(kDepth);
      move_stack(aside, kStore, spare, 0);
      aside.bytes({0x48, 0xc7, 0x44, 0x24, 8});  // movq $tag, 8(%rsp)
      aside.word(check.tag);
      call_thunk(check.thunk, check.function, kDepth, aside);
      move_stack_pointer(aside, kDepth);
      aside.note_stack_depth(0);
      aside.jump(known);
    };
    out.set_aside({ask, true});
  }

 private:
  static void compare_keeping_flags(uint64_t on_mismatch, bool clears, Assembler& out) {
    const Label equal = out.new_label();
    move_mirror(out, kStore, kRcx, -8);
    move_mirror(out, kStore, kR11, -16);
    move_stack(out, kLoad, kRcx, 0);
    move_mirror(out, kLoad, kR11, 0);
    out.bytes({0x48, 0xf7, 0xd1});              // not %rcx
    out.bytes({0x4a, 0x8d, 0x4c, 0x19, 0x01});  // lea 1(%rcx, %r11), %rcx
    out.link(Form::kBranch, equal, kIfRcxZero);
    out.link(Form::kCall, on_mismatch);
    out.bind(equal);
    if (clears) move_mirror(out, kStore, kRcx, 0);
    move_mirror(out, kLoad, kRcx, -8);
    move_mirror(out, kLoad, kR11, -16);
  }
};

}  // namespace

const Hooks& hooks() {
  static const X86Hooks instance;
  return instance;
}

}  // namespace rewritelab::isa::x86_64
