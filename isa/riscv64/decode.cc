// Decodes riscv64 by major opcode, so that extensions within one need no entries of their own.
//
// An `auipc` with the `jalr` that completes it counts as one direct call or jump.
#include "isa/riscv64/architecture.h"

namespace rewritelab::isa::riscv64 {
namespace {

void write(Instruction& out, Register number, Operation operation = Operation::kOther) {
  if (number == kZero) return;
  out.destination = number;
  out.writes = set_of(number);
  out.operation = operation;
}

void add_immediate(Instruction& out, Register to, Register from, int64_t value) {
  out.reads = set_of(from);
  out.source = from == kZero ? kNoRegister : from;
  out.immediate = value;
  out.padding = to == kZero && from == kZero && value == 0;
  write(out, to, from == kZero ? Operation::kConstant : Operation::kAddImmediate);
}

void combine(Instruction& out, Register to, Register first, Register second, Operation operation) {
  out.reads = set_of(first) | set_of(second);
  out.source = first;
  out.second = second;
  write(out, to, operation);
}

// `loaded` and `stored` are general registers, or kZero.
void access(Instruction& out, Register base, Register loaded, Register stored, int64_t offset = 0) {
  out.pointers = set_of(base);
  out.reads = set_of(base) | set_of(stored);
  out.immediate = offset;
  write(out, loaded, Operation::kLoad);
}

void transfer(Instruction& out, Flow flow, int64_t distance) {
  out.flow = flow;
  out.pc_relative = true;
  out.target = out.address + distance;
}

// Code returns through ra. It also calls through t0, and a PLT entry links t1 to name itself.
void jump_and_link(Instruction& out, Register link, int64_t distance) {
  transfer(out, link == kZero ? Flow::kJump : Flow::kCall, distance);
  write(out, link);
}

void jump_to_register(Instruction& out, Register link, Register base, int64_t offset) {
  out.reads = set_of(base);
  out.source = base;
  out.immediate = offset;
  write(out, link);
  if (link == kRa || link == kT0) {
    out.flow = Flow::kIndirectCall;
  } else {
    out.flow = link == kZero && base == kRa && offset == 0 ? Flow::kReturn : Flow::kIndirectJump;
  }
}

void upper_pc(uint32_t word, ByteView rest, Instruction& out) {
  const Register rd = bits(word, 11, 7);
  const int64_t high = sign_extend(word & 0xfffff000, 32);
  const uint32_t next = rest.size() < 4 ? 0 : load<uint32_t>(rest.data());
  const Register link = bits(next, 11, 7);
  if ((next & 0x707f) == 0x67 && bits(next, 19, 15) == rd && rd != kZero &&
      (link == rd || link == kZero)) {
    out.size = 8;
    return jump_and_link(out, link, high + sign_extend(next >> 20, 12));
  }
  out.marker = rd == kZero;  // lpad
  out.pc_relative = rd != kZero;
  out.immediate = out.address + high;
  write(out, rd, Operation::kHighPart);
}

void full_size(uint32_t word, ByteView rest, Instruction& out) {
  const Register rd = bits(word, 11, 7), rs1 = bits(word, 19, 15), rs2 = bits(word, 24, 20);
  const uint32_t kind = bits(word, 14, 12), variant = bits(word, 31, 25);
  const int64_t value = sign_extend(word >> 20, 12);
  const int64_t store_offset = sign_extend(variant << 5 | rd, 12);
  switch (word & 0x7f) {
    case 0x03:
      if (kind == 7) break;
      return access(out, rs1, rd, kZero, value);
    case 0x07: return access(out, rs1, kZero, kind == 2 || kind == 3 ? kZero : rs2, value);
    case 0x23:
      if (kind > 3) break;
      return access(out, rs1, kZero, rs2, store_offset);
    case 0x27: return access(out, rs1, kZero, kind == 2 || kind == 3 ? kZero : rs2, store_offset);
    case 0x2f: return access(out, rs1, rd, rs2);
    case 0x13:
      if (kind == 0) return add_immediate(out, rd, rs1, value);
      return combine(out, rd, rs1, kNoRegister,
                     kind == 7 ? Operation::kRoundDown : Operation::kOther);
    case 0x1b:  // addiw completes a constant just as addi does
      if (kind == 0) return add_immediate(out, rd, rs1, value);
      return combine(out, rd, rs1, kNoRegister, Operation::kOther);
    case 0x33:
      if ((kind == 0 && variant == 0) || variant == 0x10) {  // add, or Zba's shift and add
        return combine(out, rd, rs1, rs2, Operation::kAdd);
      }
      return combine(out, rd, rs1, rs2,
                     kind == 0 && variant == 0x20 ? Operation::kSubtract : Operation::kOther);
    case 0x3b: return combine(out, rd, rs1, rs2, Operation::kOther);
    case 0x37:
      out.immediate = sign_extend(word & 0xfffff000, 32);
      return write(out, rd, Operation::kHighPart);
    case 0x17: return upper_pc(word, rest, out);
    case 0x63:
      if (kind == 2 || kind == 3) break;
      out.reads = set_of(rs1) | set_of(rs2);
      out.source = rs1;
      out.second = rs2;
      return transfer(out, Flow::kBranch,
                      sign_extend(bit(word, 31) << 12 | bit(word, 7) << 11 |
                                      bits(word, 30, 25) << 5 | bits(word, 11, 8) << 1,
                                  13));
    case 0x67:
      if (kind != 0) break;
      return jump_to_register(out, rd, rs1, value);
    case 0x6f:
      out.unusual = rd != kZero && rd != kRa && rd != kT0;
      return jump_and_link(out, rd,
                           sign_extend(bit(word, 31) << 20 | bits(word, 19, 12) << 12 |
                                           bit(word, 20) << 11 | bits(word, 30, 21) << 1,
                                       21));
    case 0x73:
      if (kind != 0) return combine(out, rd, rs1, kNoRegister, Operation::kOther);
      out.flow = word == 0x73 ? Flow::kSyscall : Flow::kTrap;
      out.reads = 0xffU << kA0;
      return;
    case 0x53: {  // floating point, of which comparisons, conversions and moves give integers
      const uint32_t group = variant >> 2;
      const bool to_integer = group == 0x14 || group == 0x18 || group == 0x1c;
      return combine(out, to_integer ? rd : kZero, rs1, kNoRegister, Operation::kOther);
    }
    case 0x0f:  // fences, fused multiplication, vectors: any field may name a register
    case 0x43:
    case 0x47:
    case 0x4b:
    case 0x4f:
    case 0x57:
    case 0x77: out.reads = set_of(rd) | set_of(rs1) | set_of(rs2); return;
  }
  out.flow = Flow::kInvalid;
}

void quadrant_0(uint32_t half, Instruction& out) {
  const Register low = 8 + bits(half, 4, 2), high = 8 + bits(half, 9, 7);
  const int64_t offset = bits(half, 12, 10) << 3 | bits(half, 6, 5) << 6;
  const int64_t word_offset = bits(half, 12, 10) << 3 | bit(half, 6) << 2 | bit(half, 5) << 6;
  switch (bits(half, 15, 13)) {
    case 0: {
      const int64_t value =
          bits(half, 12, 11) << 4 | bits(half, 10, 7) << 6 | bit(half, 6) << 2 | bit(half, 5) << 3;
      if (value != 0) return add_immediate(out, low, kSp, value);
      out.flow = half == 0 ? Flow::kTrap : Flow::kInvalid;
      out.padding = out.unusual = half == 0;
      return;
    }
    case 2: return access(out, high, low, kZero, word_offset);
    case 3: return access(out, high, low, kZero, offset);
    case 6: return access(out, high, kZero, low, word_offset);
    case 4:  // Zcb's narrow loads and stores, taken to read both
    case 7: return access(out, high, kZero, low, offset);
    default: return access(out, high, kZero, kZero, offset);
  }
}

void quadrant_1(uint32_t half, Instruction& out) {
  const Register rd = bits(half, 11, 7), low = 8 + bits(half, 4, 2), high = 8 + bits(half, 9, 7);
  const int64_t value = sign_extend(bit(half, 12) << 5 | bits(half, 6, 2), 6);
  switch (bits(half, 15, 13)) {
    case 1:
      if (rd == kZero) out.flow = Flow::kInvalid;
      [[fallthrough]];
    case 0: return add_immediate(out, rd, rd, value);
    case 2: return add_immediate(out, rd, kZero, value);
    case 3:
      if (rd == kSp) {
        return add_immediate(
            out, kSp, kSp,
            sign_extend(bit(half, 12) << 9 | bits(half, 4, 3) << 7 | bit(half, 5) << 6 |
                            bit(half, 2) << 5 | bit(half, 6) << 4,
                        10));
      }
      out.immediate = value * 4096;
      // With no value it is one of the reserved no-ops, which write nothing.
      return write(out, value == 0 ? kZero : rd, Operation::kHighPart);
    case 4:
      return combine(out, high, high, bits(half, 11, 10) == 3 ? low : kNoRegister,
                     Operation::kOther);
    case 5:
      return jump_and_link(
          out, kZero,
          sign_extend(bit(half, 12) << 11 | bit(half, 8) << 10 | bits(half, 10, 9) << 8 |
                          bit(half, 6) << 7 | bit(half, 7) << 6 | bit(half, 2) << 5 |
                          bit(half, 11) << 4 | bits(half, 5, 3) << 1,
                      12));
    default:
      out.reads = set_of(high);
      out.source = high;
      out.second = kZero;
      return transfer(out, Flow::kBranch,
                      sign_extend(bit(half, 12) << 8 | bits(half, 6, 5) << 6 | bit(half, 2) << 5 |
                                      bits(half, 11, 10) << 3 | bits(half, 4, 3) << 1,
                                  9));
  }
}

void quadrant_2(uint32_t half, Instruction& out) {
  const Register rd = bits(half, 11, 7), rs2 = bits(half, 6, 2);
  switch (bits(half, 15, 13)) {
    case 0: return combine(out, rd, rd, kNoRegister, Operation::kOther);
    case 2:
    case 3: return access(out, kSp, rd, kZero);
    case 4:
      if (rs2 != kZero) {
        return bit(half, 12) ? combine(out, rd, rd, rs2, Operation::kAdd)
                             : add_immediate(out, rd, rs2, 0);
      }
      if (rd != kZero) return jump_to_register(out, bit(half, 12) ? kRa : kZero, rd, 0);
      out.flow = bit(half, 12) ? Flow::kTrap : Flow::kInvalid;
      return;
    case 6:
    case 7: return access(out, kSp, kZero, rs2);
    default: return access(out, kSp, kZero, kZero);
  }
}

}  // namespace

Instruction decode(ByteView bytes, uint64_t address) {
  const Instruction invalid{
      .address = address, .bytes = bytes.data(), .size = 2, .flow = Flow::kInvalid};
  if (bytes.size() < 2) return invalid;
  Instruction out{.address = address, .bytes = bytes.data(), .size = 2};
  const uint32_t half = load<uint16_t>(bytes.data());
  switch (half & 3) {
    case 0: quadrant_0(half, out); break;
    case 1: quadrant_1(half, out); break;
    case 2: quadrant_2(half, out); break;
    default:
      if (bytes.size() < 4) return invalid;
      out.size = 4;
      full_size(load<uint32_t>(bytes.data()), bytes.subspan(4), out);
  }
  find_temporaries(out);
  return out.flow == Flow::kInvalid ? invalid : out;
}

}  // namespace rewritelab::isa::riscv64
