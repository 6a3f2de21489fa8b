// The call has pushed the return address already. Below it go the canary, and then a copy of that
// address, which nothing returns through: it is for those who walk the frame pointers.
#include "isa/frame_slot.h"

#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {
namespace {

using Form = Link::Form;

bool extends_opcode(const Fields& f) {
  if (f.map == 0) {
    return f.opcode >> 3 == 0xd8 >> 3 ||
           is_among(f.opcode, "\x80\x81\x83\x8f\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3\xf6\xf7\xfe\xff");
  }
  return f.map == 1 && (f.opcode >> 4 == 9 || f.opcode >> 3 == 3 ||
                        is_among(f.opcode, "\x01\x0d\x71\x72\x73\xae\xba\xc7"));
}

RegisterSet named_reads(const Fields& f) {
  if (f.map == 0 && !f.has_modrm) {
    if (f.opcode >> 3 == 0x50 >> 3) return set_of(f.in_opcode());
    if (f.opcode >> 3 == 0x90 >> 3) return set_of(f.in_opcode()) | set_of(kRax);
    return f.opcode < 0x40 ? set_of(kRax) : 0;
  }
  if (f.map != 0 && !has_general_operands(f)) return 0;
  if (f.map == 0 && f.opcode == 0x8d) return set_of(f.base) | set_of(f.index);
  const bool sets_reg = f.map == 0 ? is_among(f.opcode, "\x63\x69\x6b\x8a\x8b")
                                   : f.map == 1 && is_among(f.opcode, "\x2a\x6e\xb6\xb7\xbe\xbf");
  const bool sets_rm = f.map == 0 ? is_among(f.opcode, "\x88\x89\xc6\xc7") || f.opcode >> 3 == 0x1b
                                  : f.map == 1 && f.opcode >> 4 == 9;
  return (sets_reg || extends_opcode(f) ? 0 : set_of(f.reg)) | (sets_rm ? 0 : set_of(f.rm)) |
         set_of(f.third);
}

AddressUse address_use(const Instruction& instruction) {
  if (instruction.prefix || instruction.padding || instruction.marker) return {};
  const Fields f = fields_of(instruction.view());
  const bool is_lea = f.map == 0 && f.opcode == 0x8d;
  AddressUse use;
  if (instruction.operation != Operation::kConstant) use.reads = named_reads(f);
  if (f.map == 0 && !f.has_modrm && instruction.flow == Flow::kNext) {  // string instructions
    use.reads |= data_flow().movement(instruction).clobbers & ~instruction.writes;
  }
  use.compares = f.map == 0 && (f.opcode >> 3 == 7 || f.opcode == 0x85 ||
                                (is_among(f.opcode, "\x81\x83") && f.extension == 7));
  if (is_lea) {
    use.addend = f.displacement;
    use.scales = f.index != kNoRegister && instruction.bytes[f.displacement_offset - 1] >> 6 != 0;
  } else if (f.memory && !f.rip_relative) {
    use.base = f.base;
    use.index = f.index;
    use.offset = f.displacement;
    use.stores = instruction.stores;
    use.is_vague = f.segment || f.short_address || instruction.stack_change > 0;
    // EVEX counts a short displacement in operands, of up to 64 bytes.
    if (f.vector && instruction.bytes[0] == 0x62 &&
        f.size - f.immediate_size - f.displacement_offset == 1) {
      use.is_vague = true;
      if (use.offset > 0) use.offset *= 64;
    }
  }
  return use;
}

Bytes reach_across(const Instruction& instruction) {
  const Fields f = fields_of(instruction.view());
  // A function that takes wide vectors on the stack may count on more alignment than is kept.
  if (f.vector || !fits_signed(f.displacement + kCanaryBlockSize, 32)) return {};
  Bytes bytes(instruction.bytes, instruction.bytes + f.displacement_offset);
  const bool has_sib = (f.base & 7) == kRsp;
  uint8_t& modrm = bytes[bytes.size() - (has_sib ? 2 : 1)];
  if ((modrm & 7) != (f.base & 7) || bits(modrm, 5, 3) != f.extension) return {};
  modrm = (modrm & 0x3f) | 0x80;
  append<int32_t>(bytes, f.displacement + kCanaryBlockSize);
  const ByteView immediate = instruction.view().last(f.immediate_size);
  bytes.insert(bytes.end(), immediate.begin(), immediate.end());
  return bytes.size() <= 15 ? bytes : Bytes{};
}

void push(const Guard& guard, Temporaries, Assembler& out) {
  out.bytes({0xff, 0x35});  // push guard(%rip)
  out.link(Form::kField, guard.word);
  out.note_stack_depth(8);
  out.bytes({0xff, 0x74, 0x24, 8});  // push 8(%rsp)
  out.note_stack_depth(kCanaryBlockSize);
}

// The function is at its end, so its red zone is free.
void check_and_pop(const Guard& guard, Temporaries free, Assembler& out) {
  const bool keeps_flags = (free & kFlags) != kFlags, spills = (free & kSpareRegister) == 0;
  const Label different = out.new_label();
  if (spills) out.bytes({0x4c, 0x89, 0x1c, 0x24});  // mov %r11, (%rsp)
  out.bytes({0x4c, 0x8b, 0x5c, 0x24, 8});           // mov 8(%rsp), %r11
  if (keeps_flags) {
    out.bytes({0x9c});  // pushf
    out.note_stack_depth(8);
  }
  out.bytes({0x4c, 0x33, 0x1d});  // xor guard(%rip), %r11
  out.link(Form::kField, guard.word);
  out.link(Form::kBranch, different, kIfNotEqual);
  if (keeps_flags) {
    out.bytes({0x9d});  // popf
    out.note_stack_depth(0);
  }
  if (spills) out.bytes({0x4c, 0x8b, 0x1c, 0x24});        // mov (%rsp), %r11
  out.bytes({0x48, 0x8d, 0x64, 0x24, kCanaryBlockSize});  // lea 16(%rsp), %rsp
  out.set_aside({[=](Assembler& aside) {
    aside.bind(different);
    aside.link(Form::kCall, guard.on_mismatch);
  }});
}

}  // namespace

const FrameSlot& frame_slot() {
  static const FrameSlot slot{false, kNoRegister, address_use, reach_across, push, check_and_pop};
  return slot;
}

}  // namespace rewritelab::isa::x86_64
