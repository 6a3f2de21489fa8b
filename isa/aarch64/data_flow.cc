// aarch64 builds a constant 16 bits at a time, and writes general registers from most of its
// encoding groups.
#include "isa/data_flow.h"

#include <bit>

#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

using Kind = Movement::Kind;
using Width = Movement::Width;

Register or_zero(uint32_t number) { return number == 31 ? kNoRegister : number; }

// The immediate of a logical instruction: a run of ones, rotated, and repeated.
uint64_t bit_pattern(uint32_t word) {
  const uint32_t ones = bits(word, 15, 10);
  const uint32_t size = std::bit_floor(bit(word, 22) << 6 | (~ones & 63) | 1);
  uint64_t pattern = ~uint64_t{0} >> (63 - (ones & (size - 1)));
  for (uint32_t filled = size; filled < 64; filled *= 2) pattern |= pattern << filled;
  return std::rotr(pattern, static_cast<int>(bits(word, 21, 16) & (size - 1)));
}

void compute(uint32_t word, const Instruction& instruction, Movement& out) {
  const uint32_t rn = bits(word, 9, 5), rm = bits(word, 20, 16);
  if (!bit(word, 31)) out.width = Width::kZeroExtended;
  if (bits(word, 28, 24) == 0x10) {  // adr, adrp
    out = {.kind = Kind::kAddress, .to = out.to, .immediate = instruction.immediate};
  } else if (bits(word, 28, 23) == 0x22) {  // add, sub
    out.kind = Kind::kAdd;
    out.from = rn;
    out.immediate = instruction.immediate;
  } else if (bits(word, 30, 23) == 0xe5) {  // movk
    out.kind = Kind::kInsert;
    out.immediate = bits(word, 20, 5);
    out.offset = int64_t{16} * bits(word, 22, 21);
  } else if (bits(word, 28, 23) == 0x25) {  // movz, movn
    out.kind = Kind::kConstant;
    out.immediate = bit(word, 30) ? instruction.immediate : ~instruction.immediate;
  } else if (bits(word, 30, 23) == 0x64 && rn == 31) {  // orr, as mov
    out.kind = Kind::kConstant;
    out.immediate = static_cast<int64_t>(bit_pattern(word));
  } else if ((word & 0x7fe0ffe0) == 0x2a0003e0) {  // mov
    out.kind = Kind::kAdd;
    out.from = or_zero(rm);
  } else if ((word & 0xfffffc00) == 0x93407c00) {  // sxtw
    out = {.kind = Kind::kAdd, .width = Width::kSignExtended, .to = out.to, .from = or_zero(rn)};
  } else if ((word & 0x7fe00c00) == 0x1a800000 || (word & 0x7fe0fc00) == 0x0b000000) {
    out.kind = bit(word, 28) ? Kind::kChoice : Kind::kSum;  // csel, add
    out.from = or_zero(rn);
    out.other = or_zero(rm);
  }
}

// One general register of 32 or 64 bits, at a fixed distance from its base.
void access(uint32_t word, Movement& out) {
  const bool scaled = (word & 0xbf000000) == 0xb9000000;
  const bool unscaled = (word & 0xbf200c00) == 0xb8000000;
  const uint32_t size = bits(word, 31, 30), kind = bits(word, 23, 22);
  if ((!scaled && !unscaled) || kind == 3 || (kind == 2 && size == 3)) return;
  out.kind = kind == 0 ? Kind::kStore : Kind::kLoad;
  out.width = size == 3 ? Width::kFull : kind == 2 ? Width::kSignExtended : Width::kZeroExtended;
  out.from = or_zero(bits(word, 4, 0));
  out.base = bits(word, 9, 5);
  out.offset = scaled ? bits(word, 21, 10) << size : sign_extend(bits(word, 20, 12), 9);
}

bool accesses_memory(uint32_t word) { return (bits(word, 28, 25) & 5) == 4; }

RegisterSet unnamed_results(uint32_t word) {
  const RegisterSet rt = set_of(or_zero(bits(word, 4, 0))), base = set_of(bits(word, 9, 5));
  const uint32_t group = bits(word, 28, 25), form = bits(word, 29, 27);
  if (accesses_memory(word)) {
    // Exclusive pairs, compare-and-swap, block copies and authenticated loads.
    const RegisterSet rs = RegisterSet{3} << bits(word, 20, 16) & ~set_of(kSp);
    if (form == 1 && !bit(word, 26)) return rt | rs | set_of(or_zero(bits(word, 14, 10)));
    if (form == 3 && bit(word, 24)) return rt | rs | base;
    return form == 7 && !bit(word, 24) && bit(word, 21) && bit(word, 10) ? rt | base : 0;
  }
  // add and sub of an extended register, addg and subg: number 31 is the stack pointer.
  if ((word & 0x3fe00000) == 0x0b200000 || (word & 0xbfc00000) == 0x91800000) {
    return set_of(bits(word, 4, 0));
  }
  const bool from_vector = (word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000 ||
                           (word & 0xbfe0ec00) == 0x0e002c00;
  return group == 0 || group == 2 || from_vector ? rt : 0;
}

Movement movement(const Instruction& instruction) {
  if (instruction.flow == Flow::kInvalid || instruction.padding) return {};
  const auto word = load<uint32_t>(instruction.bytes);
  Movement out{.to = instruction.destination};
  if (accesses_memory(word)) {
    access(word, out);
  } else if (instruction.flow == Flow::kNext && out.to != kNoRegister) {
    compute(word, instruction, out);
  }
  out.clobbers = instruction.writes | unnamed_results(word);
  if (instruction.flow == Flow::kSyscall) out.clobbers |= set_of(0);
  // SVE and the system instructions store too.
  out.stores = (accesses_memory(word) && out.kind != Kind::kLoad) || bits(word, 28, 25) == 2 ||
               bits(word, 31, 19) == 0x1aa1;
  return out;
}

}  // namespace

const DataFlow& data_flow() {
  static const DataFlow flow{.parameters = {0, 1, 2, 3, 4, 5, 6, 7},
                             .syscall_arguments = {0, 1, 2, 3, 4, 5},
                             .preserved = 0x7ffU << 19 | set_of(kSp),
                             .movement = movement};
  return flow;
}

}  // namespace rewritelab::isa::aarch64
