// Which of r11 and the flags an x86_64 instruction needs and replaces. A missed need would break a
// program, and a missed replacement only slows it.
#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {
namespace {

// Whether the result in the destination has nothing of its old value. After a narrow write,
// compilers use only what they wrote.
bool ignores_destination(const Fields& f, const Instruction& instruction) {
  if (f.map == 1) {
    return f.opcode >> 4 == 9 || is_among(f.opcode, "\xb6\xb7\xb8\xbe\xbf") ||
           (f.repeat && is_among(f.opcode, "\xbc\xbd"));
  }
  return instruction.operation == Operation::kConstant || f.opcode >> 3 == 0x58 >> 3 ||
         f.opcode >> 4 == 0xb || is_among(f.opcode, "\x63\x69\x6b\x88\x89\x8a\x8b\x8d\xc6\xc7");
}

void find_spare_register(const Fields& f, Instruction& out) {
  int mentions = (f.base == kR11) + (f.index == kR11);
  if (has_general_operands(f)) {
    mentions += (f.reg == kR11) + (f.rm == kR11) + (f.third == kR11) +
                (!f.has_modrm && f.in_opcode() == kR11);
  }
  if (out.destination == kR11 && ignores_destination(f, out)) {
    out.replaces |= kSpareRegister;
    mentions = out.operation == Operation::kConstant ? 0 : mentions - 1;
  }
  if (mentions > 0) out.needs |= kSpareRegister;
  if (out.flow == Flow::kSyscall) out.replaces |= kSpareRegister;
}

Temporaries flags_needed(const Fields& f) {
  const int row = f.opcode >> 4, condition = bits(f.opcode, 3, 1);
  if (f.map == 0 ? row == 7 : f.map == 1 && !f.vector && (row == 4 || row == 8 || row == 9)) {
    return condition == 1 ? kCarry : condition == 3 ? kFlags : kOtherFlags;
  }
  if (f.map == 2 && f.opcode == 0xf6 && !f.vector) return kFlags;  // adcx, adox
  if (f.map != 0) return 0;
  switch (f.opcode) {
    case 0x10 ... 0x1f:
    case 0xf5: return kCarry;
    case 0x80 ... 0x83:
    case 0xc0:
    case 0xc1:
    case 0xd0 ... 0xd3: return f.extension == 2 || f.extension == 3 ? kCarry : 0;
    case 0xda:
    case 0xdb: return !f.memory && f.extension < 4 ? kFlags : 0;  // fcmov
    default: return is_among(f.opcode, "\x9c\x9f\xe0\xe1") ? kFlags : 0;
  }
}

// A flag that is left undefined counts too.
Temporaries flags_replaced(const Fields& f) {
  if (f.map == 1) {
    if (is_among(f.opcode, "\x2e\x2f")) return kFlags;
    if (f.vector) return is_among(f.opcode, "\x98\x99") ? kFlags : 0;
    if (is_among(f.opcode, "\xa3\xab\xb3\xba\xbb")) return kCarry;
    return is_among(f.opcode, "\xaf\xb0\xb1\xb8\xbc\xbd\xc0\xc1") ? kFlags : 0;
  }
  if (f.map != 0)
    return (f.map == 2 ? f.opcode == 0x17 : f.map == 3 && f.opcode / 4 == 0x18) ? kFlags : 0;
  switch (f.opcode) {
    case 0x00 ... 0x3f:
    case 0x80 ... 0x85: return kFlags;
    case 0xc0:
    case 0xc1: return f.extension >= 4 && f.immediate % 32 != 0 ? kFlags : 0;
    case 0xd0:
    case 0xd1: return f.extension >= 4 ? kFlags : 0;
    case 0xdb:
    case 0xdf: return !f.memory && (f.extension == 5 || f.extension == 6) ? kFlags : 0;
    case 0xf6:
    case 0xf7: return f.extension == 2 ? 0 : kFlags;
    case 0xfe:
    case 0xff: return f.extension < 2 ? kOtherFlags : 0;
    default: return is_among(f.opcode, "\x69\x6b\x9d\xa8\xa9") ? kFlags : 0;
  }
}

}  // namespace

bool has_general_operands(const Fields& f) {
  switch (f.map) {
    case 1:
      return is_among(f.opcode, "\x2a\x2c\x2d\x50\x6e\x78\x79\x7b\x7e\xc4\xc5\xc7\xd7") ||
             (f.opcode < 0x10 || (f.opcode >= 0x18 && f.opcode < 0x28) ||
              (f.opcode >= 0x40 && f.opcode < 0x50) || (f.opcode >= 0x80 && f.opcode < 0xc4) ||
              (f.opcode >= 0xc8 && f.opcode < 0xd0) || f.opcode == 0xff);
    case 2: return f.opcode >= 0xe0 || (f.opcode >= 0x7a && f.opcode <= 0x82);
    case 3: return f.opcode >= 0xf0 || is_among(f.opcode, "\x14\x15\x16\x17\x20\x22");
    default: return true;
  }
}

void find_temporaries(const Fields& fields, Instruction& instruction) {
  instruction.needs = flags_needed(fields);
  instruction.replaces = flags_replaced(fields);
  if (fields.rex != 0 || fields.vector || instruction.flow == Flow::kSyscall) {
    find_spare_register(fields, instruction);
  }
}

}  // namespace rewritelab::isa::x86_64
