// Inserted code on x86_64. Where the flags are live, it uses only mov, lea, not and jrcxz.
//
// The gs segment starts at the mirror. Spills go to the mirror's expired entries, just below the
// present one, so the stack and its red zone stay untouched; a signal handler's entries lie lower.
#include "isa/bits.h"
#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {
namespace {

using Form = Link::Form;

constexpr int32_t kRedZone = 128;
constexpr uint8_t kLoad = 0x8b, kStore = 0x89, kCompare = 0x39;

// mov or cmp between `number` and offset(%rsp).
void move_stack(Assembler& out, uint8_t direction, Register number, int32_t offset) {
  const bool near = fits_signed(offset, 8);
  out.bytes({static_cast<uint8_t>(0x48 | bit(number, 3) << 2), direction,
             static_cast<uint8_t>((near ? 0x44 : 0x84) | (number & 7) << 3), 0x24});
  if (near) {
    out.bytes({static_cast<uint8_t>(offset)});
  } else {
    out.word(offset);
  }
}

// The same for the mirror, through %gs and %esp. AMD's processors forward stores to loads by base
// register and displacement alone, so without the skew they mistake an entry for the return address
// and start over: that doubles the time of code with many calls.
void move_mirror(Assembler& out, uint8_t direction, Register number, int32_t offset) {
  constexpr int32_t kSkew = -0x5a48;
  out.bytes({0x65, 0x67});
  move_stack(out, direction, number, offset + kSkew);
}

void move_stack_pointer(Assembler& out, int32_t distance) {
  out.bytes({0x48, 0x8d, 0xa4, 0x24});  // lea distance(%rsp), %rsp
  out.word(distance);
}

class X86Hooks final : public Hooks {
 public:
  void call_runtime(uint64_t thunk, uint64_t function, Assembler& out) const override {
    constexpr int32_t kDepth = kRedZone + 8;
    move_stack_pointer(out, -kDepth);
    out.note_stack_depth(kDepth);
    move_stack(out, kStore, kRax, 0);
    out.link(Form::kAddress, function, kRax);
    out.link(Form::kCall, thunk);
    move_stack(out, kLoad, kRax, 0);
    move_stack_pointer(out, kDepth);
    out.note_stack_depth(0);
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

  void copy_return_address(uint64_t, Temporaries free, Assembler& out) const override {
    const bool spills = (free & kSpareRegister) == 0;
    if (spills) move_mirror(out, kStore, kR11, -8);
    move_stack(out, kLoad, kR11, 0);
    move_mirror(out, kStore, kR11, 0);
    if (spills) move_mirror(out, kLoad, kR11, -8);
  }

  void compare_return_address(const Instruction&, uint64_t, uint64_t on_mismatch, Temporaries free,
                              Assembler& out) const override {
    if ((free & kFlags) != kFlags) return compare_keeping_flags(on_mismatch, out);
    const bool spills = (free & kSpareRegister) == 0;
    const Label different = out.new_label();
    if (spills) move_mirror(out, kStore, kR11, -8);
    move_stack(out, kLoad, kR11, 0);
    move_mirror(out, kCompare, kR11, 0);
    out.link(Form::kBranch, different, kIfNotEqual);
    if (spills) move_mirror(out, kLoad, kR11, -8);
    out.set_aside([=](Assembler& aside) {
      aside.bind(different);
      aside.link(Form::kCall, on_mismatch);
    });
  }

 private:
  static void compare_keeping_flags(uint64_t on_mismatch, Assembler& out) {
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
