// riscv64 extends the sign of every 32-bit result, and has a second, short encoding of each move.
#include "isa/data_flow.h"

#include "isa/riscv64/architecture.h"

namespace rewritelab::isa::riscv64 {
namespace {

using Kind = Movement::Kind;
using Width = Movement::Width;

void access(bool stores, bool wide, Register value, Register base, int64_t offset, Movement& out) {
  out.kind = stores ? Kind::kStore : Kind::kLoad;
  out.width = wide ? Width::kFull : Width::kSignExtended;
  out.from = value == kZero ? kNoRegister : value;
  out.base = base;
  out.offset = offset;
}

void full_size(uint32_t word, const Instruction& instruction, Movement& out) {
  const uint32_t opcode = word & 0x7f, kind = bits(word, 14, 12);
  if ((opcode == 0x03 || opcode == 0x23) && (kind == 2 || kind == 3)) {
    access(opcode == 0x23, kind == 3, bits(word, 24, 20), bits(word, 19, 15), instruction.immediate,
           out);
  }
  if (opcode == 0x1b) out.width = Width::kSignExtended;
  if (opcode == 0x33 && bits(word, 31, 25) != 0) out.kind = Kind::kOther;  // shifts as it adds
  if (opcode == 0x57) out.clobbers |= set_of(bits(word, 11, 7));           // vectors
  out.stores = opcode == 0x23 || opcode == 0x27 || opcode == 0x2f || opcode == 0x0f;
}

void compressed(uint32_t half, const Instruction& instruction, Movement& out) {
  const uint32_t quadrant = half & 3, kind = bits(half, 15, 13);
  const bool stores = kind > 4, wide = kind % 2 == 1, is_integer = kind % 4 >= 2;
  if (quadrant == 1) {
    if (kind == 1) out.width = Width::kSignExtended;
    return;
  }
  out.stores = stores || (quadrant == 0 && kind == 4);
  if (quadrant == 0) {
    const Register low = 8 + bits(half, 4, 2);
    if (kind == 4) out.clobbers |= set_of(low);  // Zcb's narrow loads
    if (is_integer) access(stores, wide, low, 8 + bits(half, 9, 7), instruction.immediate, out);
  } else if (is_integer) {
    // The field's high bits stand in the place of the low ones, which the alignment leaves free.
    const uint32_t field = stores ? bits(half, 12, 7) : bit(half, 12) << 5 | bits(half, 6, 2);
    const uint32_t low = wide ? 7 : 3;
    access(stores, wide, bits(half, 6, 2), kSp, (field & ~low) | (field & low) << 6, out);
  }
}

Movement movement(const Instruction& instruction) {
  if (instruction.flow == Flow::kSyscall) return {.clobbers = set_of(kA0)};
  Movement out{.to = instruction.destination, .clobbers = instruction.writes};
  if (instruction.flow != Flow::kNext) return out;
  switch (instruction.operation) {
    case Operation::kConstant:
    case Operation::kHighPart:
      out.kind = instruction.pc_relative ? Kind::kAddress : Kind::kConstant;
      out.immediate = instruction.immediate;
      break;
    case Operation::kAddImmediate:
      out.kind = Kind::kAdd;
      out.from = instruction.source;
      out.immediate = instruction.immediate;
      break;
    case Operation::kAdd:
      out.kind = Kind::kSum;
      out.from = instruction.source == kZero ? kNoRegister : instruction.source;
      out.other = instruction.second == kZero ? kNoRegister : instruction.second;
      break;
    default: break;
  }
  if (instruction.size == 2) {
    compressed(load<uint16_t>(instruction.bytes), instruction, out);
  } else {
    full_size(load<uint32_t>(instruction.bytes), instruction, out);
  }
  return out;
}

}  // namespace

const DataFlow& data_flow() {
  static const DataFlow flow{.parameters = {10, 11, 12, 13, 14, 15, 16, 17},
                             .syscall_arguments = {10, 11, 12, 13, 14, 15},
                             .preserved = set_of(kSp) | set_of(kGp) | 3U << kS0 | 0x3ffU << 18,
                             .movement = movement};
  return flow;
}

}  // namespace rewritelab::isa::riscv64
