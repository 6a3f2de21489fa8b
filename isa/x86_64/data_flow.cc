// x86_64 writes many registers that an instruction does not name, and a 32-bit result clears the
// upper half.
#include "isa/data_flow.h"

#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {
namespace {

using Kind = Movement::Kind;
using Width = Movement::Width;

constexpr Register kRdx = 2, kRbx = 3, kRsi = 6, kRdi = 7, kR8 = 8, kR9 = 9, kR10 = 10;
constexpr RegisterSet kA = set_of(kRax), kC = set_of(kRcx), kD = set_of(kRdx);

RegisterSet implicit_in_one_byte(const Fields& f) {
  switch (f.opcode) {
    case 0x6c ... 0x6f:
    case 0xa4 ... 0xa7:
    case 0xaa ... 0xaf: return kA | kC | set_of(kRsi) | set_of(kRdi);
    case 0x8c: return set_of(f.rm);
    case 0x99: return kD;
    case 0xc7: return f.extension == 7 ? kA : 0;
    case 0xe0 ... 0xe2: return kC;
    case 0xf6:
    case 0xf7: return f.extension >= 4 ? kA | kD : 0;
    default: return is_among(f.opcode, "\x98\x9f\xa0\xa1\xcd\xd7\xdf\xe4\xe5\xec\xed") ? kA : 0;
  }
}

RegisterSet implicit_results(const Fields& f, const Instruction& instruction) {
  if (f.map == 0) return implicit_in_one_byte(f);
  if (instruction.flow == Flow::kSyscall) return kA | kC | set_of(kR11);
  if (instruction.padding || instruction.marker || instruction.writes != 0) return 0;
  if (f.map == 3 && f.opcode >= 0x60 && f.opcode <= 0x63) return kC;  // string comparisons
  RegisterSet named = set_of(f.reg) | set_of(f.rm) | (f.vector ? set_of(f.third) : 0);
  if (!has_general_operands(f)) named = 0;
  if (f.map != 1) return named;
  if (is_among(f.opcode, "\x01\x31\x33\xa2\xb0\xb1\xc7"))
    return named | kA | kC | kD | set_of(kRbx);
  if (f.opcode == 0xc0) return named | kA | kC | kD | set_of(kRbx);  // xadd, perhaps of `ah`
  if (f.opcode == 0x7e) return f.repeat ? 0 : set_of(f.rm);
  const bool only_reads = is_among(f.opcode, "\x0d\x18\x2a\x6e\xa3\xc4") ||
                          (!f.vector && f.opcode >> 4 == 9);  // setcc, to memory
  return only_reads ? 0 : named;
}

void move(const Fields& f, Register to, Register from, Movement& out) {
  if (!f.memory) {
    out.kind = Kind::kAdd;
  } else if (f.index == kNoRegister && !f.segment && !f.short_address) {
    out.kind = to == kNoRegister ? Kind::kStore : Kind::kLoad;
    out.base = f.base;
    out.offset = f.displacement;
  }
  out.to = to;
  out.from = from;
}

void push(Register from, int64_t immediate, Movement& out) {
  out = {.kind = Kind::kStore, .from = from, .base = kRsp, .immediate = immediate, .offset = -8};
}

void one_byte(const Fields& f, const Instruction& instruction, Movement& out) {
  switch (f.opcode) {
    case 0x50 ... 0x57: return push(f.in_opcode(), 0, out);
    case 0x68:
    case 0x6a: return push(kNoRegister, f.immediate, out);
    case 0x58 ... 0x5f: out = {.kind = Kind::kLoad, .to = f.in_opcode(), .base = kRsp}; return;
    case 0x63:
      if (f.wide()) out.width = Width::kSignExtended;
      [[fallthrough]];
    case 0x8b: return move(f, f.reg, f.rm, out);
    case 0x89: return move(f, f.rm, f.reg, out);
    case 0xc7:
      out.immediate = f.immediate;
      if (f.extension == 0) move(f, f.rm, kNoRegister, out);
      return;
    case 0x01:
    case 0x03:
      if (f.memory) return;
      out.kind = Kind::kSum;
      out.from = f.reg;
      out.other = f.rm;
      return;
    case 0xc9: out = {.kind = Kind::kAdd, .to = kRsp, .from = kRbp, .immediate = 8}; return;
    default: break;
  }
  if (f.short_address) return;
  if (instruction.operation == Operation::kConstant) {
    out.kind = instruction.pc_relative ? Kind::kAddress : Kind::kConstant;
  } else if (instruction.operation == Operation::kAddImmediate) {
    out.kind = Kind::kAdd;
    out.from = instruction.source;
  }
  out.immediate = instruction.immediate;
}

Movement movement(const Instruction& instruction) {
  if (instruction.prefix || instruction.flow == Flow::kInvalid) return {};
  const Fields f = fields_of(instruction.view());
  Movement out{.width = f.wide() ? Width::kFull : Width::kZeroExtended,
               .to = instruction.destination};
  if (f.map == 0 && !f.short_operand) one_byte(f, instruction, out);
  if (f.map == 1 && !f.vector && f.opcode >> 4 == 4 && !f.memory && !f.short_operand) {  // cmov
    out.kind = Kind::kChoice;
    out.from = f.reg;
    out.other = f.rm;
  }
  out.clobbers = instruction.writes | implicit_results(f, instruction);
  out.stores = instruction.stores;
  return out;
}

}  // namespace

const DataFlow& data_flow() {
  static const DataFlow flow{
      .parameters = {kRdi, kRsi, kRdx, kRcx, kR8, kR9, kNoRegister, kNoRegister},
      .syscall_arguments = {kRdi, kRsi, kRdx, kR10, kR8, kR9},
      .preserved = set_of(kRbx) | set_of(kRsp) | set_of(kRbp) | 0xfU << 12,
      .movement = movement};
  return flow;
}

}  // namespace rewritelab::isa::x86_64
