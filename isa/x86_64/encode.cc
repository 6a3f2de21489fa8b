// Encodes links, and moves instructions, on x86_64.
#include <algorithm>

#include "isa/bits.h"
#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {
namespace {

using Form = Link::Form;

// The no-ops that processor manuals recommend, by size.
constexpr std::array<std::array<uint8_t, 8>, 8> kNoOps{{
    {0x90},
    {0x66, 0x90},
    {0x0f, 0x1f, 0x00},
    {0x0f, 0x1f, 0x40, 0},
    {0x0f, 0x1f, 0x44, 0, 0},
    {0x66, 0x0f, 0x1f, 0x44, 0, 0},
    {0x0f, 0x1f, 0x80, 0, 0, 0, 0},
    {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0},
}};

class X86Encoder final : public Encoder {
 public:
  size_t encode(const Link& link, uint64_t from, uint64_t to, size_t at_least,
                Buffer& out) const override {
    // `opcode`, then the distance from the end of it all as `width` bytes.
    const auto relative = [&](std::initializer_list<uint32_t> opcode, size_t width,
                              size_t trailing = 0) -> size_t {
      const size_t size = opcode.size() + width;
      const auto distance = static_cast<int64_t>(to - from - size - trailing);
      if (size < at_least || (link.far && width < 4) || !fits_signed(distance, 8 * width)) return 0;
      std::ranges::copy(opcode, out.begin());
      store(&out[opcode.size()], static_cast<int32_t>(distance));
      return size;
    };
    const uint32_t operand = link.operand;
    const uint32_t rex = 0x48 | bit(operand, 3) << 2, rip_modrm = 5 | (operand & 7) << 3;
    switch (link.form) {
      case Form::kJump:
        if (const size_t size = relative({0xeb}, 1)) return size;
        return relative({0xe9}, 4);
      case Form::kBranch:
        if (operand >= kLoopConditions) {  // these have no long form, and no opposite
          const uint32_t opcode = 0xe0 + operand - kLoopConditions;
          if (const size_t size = relative({opcode}, 1)) return size;
          return relative({opcode, 2, 0xeb, 5, 0xe9}, 4);
        }
        if (const size_t size = relative({0x70 + operand}, 1)) return size;
        return relative({0x0f, 0x80 + operand}, 4);
      case Form::kCall: return relative({0xe8}, 4);
      case Form::kAddress:
      case Form::kPage: return relative({rex, 0x8d, rip_modrm}, 4);
      case Form::kLoad: return relative({rex, 0x8b, rip_modrm}, 4);
      case Form::kField: return relative({}, 4, operand);
      default: return 0;
    }
  }

  size_t fixup_offset(const Link&, size_t size) const override { return size - 4; }

  void fill_with_no_ops(std::span<uint8_t> bytes) const override {
    while (!bytes.empty()) {
      const size_t size = std::min(bytes.size(), kNoOps.size());
      std::copy_n(kNoOps[size - 1].begin(), size, bytes.begin());
      bytes = bytes.subspan(size);
    }
  }

  void relocate(const Instruction& instruction, Target target, Assembler& out) const override {
    const ByteView bytes = instruction.view();
    if (is_call(instruction.flow)) return relocate_call(instruction, target, out);
    if (instruction.flow == Flow::kJump) return out.jump(target);
    if (instruction.flow == Flow::kBranch) return relocate_branch(bytes, target, out);
    copy(instruction, bytes, out);
  }

 private:
  static void copy(const Instruction& instruction, ByteView bytes, Assembler& out) {
    if (!instruction.pc_relative) return out.bytes(bytes);

    const size_t field = instruction.field_offset;
    out.bytes(bytes.first(field));
    out.link(Form::kField, instruction.end() + load<int32_t>(&bytes[field]),
             bytes.size() - field - 4);
    out.bytes(bytes.subspan(field + 4));
  }

  // Uses the bytes below the return address, which belong to the callee.
  static void relocate_call(const Instruction& call, Target target, Assembler& out) {
    constexpr uint8_t kPushRax = 0x50, kPopRax = 0x58;
    const bool direct = call.flow == Flow::kCall;
    if (direct) {
      out.bytes({kPushRax});
    } else {
      Bytes push(call.bytes, call.bytes + call.size);
      std::ranges::find(push, 0xff)[1] ^= (2 ^ 6) << 3;  // the same operand, pushed and not called
      copy(call, push, out);
    }
    out.note_stack_depth(8);
    out.bytes({0xff, 0x34, 0x24});  // push (%rsp)
    out.note_stack_depth(16);
    out.bytes({kPushRax});
    out.note_stack_depth(24);
    out.link(Form::kAddress, call.end(), kRax);
    out.bytes({0x48, 0x89, 0x44, 0x24, 16, kPopRax});  // mov %rax, 16(%rsp)
    out.note_stack_depth(16);
    out.bytes({0x48, 0x8d, 0x64, 0x24, 8});  // lea 8(%rsp), %rsp
    out.note_stack_depth(8);
    if (direct) return out.jump(target);
    out.bytes({0xff, 0x64, 0x24, 0xf8});  // jmp *-8(%rsp)
  }

  static void relocate_branch(ByteView bytes, Target target, Assembler& out) {
    const auto is_opcode = [](uint8_t byte) {
      return byte == 0x0f || byte >> 4 == 7 || byte >> 2 == 0xe0 >> 2 || byte == 0xc7;
    };
    const auto opcode = std::ranges::find_if(bytes, is_opcode);
    if (*opcode == 0xc7) {  // xbegin
      out.bytes(bytes.first(bytes.size() - 4));
      out.link(Form::kField, target);
    } else if (*opcode >= 0xe0) {
      out.bytes({bytes.begin(), opcode});  // a prefix chooses between ecx and rcx
      out.link(Form::kBranch, target, kLoopConditions + *opcode - 0xe0);
    } else {
      out.link(Form::kBranch, target, (*opcode == 0x0f ? opcode[1] : *opcode) & 15);
    }
  }
};

}  // namespace

const Encoder& encoder() {
  static const X86Encoder instance;
  return instance;
}

}  // namespace rewritelab::isa::x86_64
