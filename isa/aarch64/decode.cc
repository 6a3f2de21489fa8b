// Decodes aarch64 by its top-level encoding groups, so that new extensions need no new entries.
#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {
namespace {

// Number 31 is the stack pointer in some fields and the zero register in the others.
Register not_sp(uint32_t number) { return number == 31 ? kNoRegister : number; }

void write(Instruction& out, Register number, Operation operation = Operation::kOther) {
  out.destination = number;
  out.writes |= set_of(number);
  if (number != kNoRegister) out.operation = operation;
}

void transfer(Instruction& out, Flow flow, uint32_t field, int width) {
  out.flow = flow;
  out.pc_relative = true;
  out.target = out.address + sign_extend(field, width) * 4;
}

void with_immediate(uint32_t word, Instruction& out) {
  const uint32_t rd = bits(word, 4, 0);
  const bool wide = bit(word, 31);
  switch (bits(word, 25, 23)) {
    case 0:
    case 1: {  // adr, adrp
      const int64_t offset = sign_extend(bits(word, 23, 5) << 2 | bits(word, 30, 29), 21);
      out.pc_relative = true;
      out.immediate = wide ? align_down(out.address, 4096) + offset * 4096 : out.address + offset;
      return write(out, not_sp(rd), wide ? Operation::kHighPart : Operation::kConstant);
    }
    case 2: {  // add, sub
      const int64_t value = bits(word, 21, 10) << (12 * bit(word, 22));
      out.source = bits(word, 9, 5);
      out.immediate = bit(word, 30) ? -value : value;
      return write(out, bit(word, 29) ? not_sp(rd) : rd,
                   wide ? Operation::kAddImmediate : Operation::kOther);
    }
    case 4: {  // and, orr, eor, ands
      const uint32_t kind = bits(word, 30, 29);
      out.source = not_sp(bits(word, 9, 5));
      return write(out, kind == 3 ? not_sp(rd) : rd,
                   kind == 0 ? Operation::kRoundDown : Operation::kOther);
    }
    case 5: {  // movn, movz, movk
      out.immediate = uint64_t{bits(word, 20, 5)} << (16 * bits(word, 22, 21));
      if (bits(word, 30, 29) == 1) out.flow = Flow::kInvalid;
      return write(out, not_sp(rd),
                   bits(word, 30, 29) == 2 ? Operation::kConstant : Operation::kOther);
    }
    default: return write(out, not_sp(rd));
  }
}

void with_registers(uint32_t word, Instruction& out) {
  const uint32_t rd = bits(word, 4, 0), rn = bits(word, 9, 5);
  if (bits(word, 28, 21) == 0xd2) return;   // ccmp
  if ((word & 0xffe0ffe0) == 0xaa0003e0) {  // mov
    out.source = not_sp(bits(word, 20, 16));
    return write(out, not_sp(rd),
                 out.source == kNoRegister ? Operation::kConstant : Operation::kAddImmediate);
  }
  if (bits(word, 28, 24) != 0x0b || !bit(word, 31)) return write(out, not_sp(rd));
  const bool extended = bit(word, 21);
  out.source = extended ? rn : not_sp(rn);
  out.second = not_sp(bits(word, 20, 16));
  write(out, extended && !bit(word, 29) ? rd : not_sp(rd),
        bit(word, 30) ? Operation::kSubtract : Operation::kAdd);
}

void to_register(uint32_t word, Instruction& out) {
  const uint32_t kind = bits(word, 23, 21);
  const bool authenticated = bit(word, 11);
  out.source = kind == 2 && authenticated ? kLr : bits(word, 9, 5);
  if (bits(word, 20, 12) != 0x1f0 || kind > 2) {
    out.flow = Flow::kInvalid;
  } else if (kind == 1) {
    out.flow = Flow::kIndirectCall;
    write(out, kLr);
  } else {
    out.flow = out.source == kLr ? Flow::kReturn : Flow::kIndirectJump;
  }
}

void branch_or_system(uint32_t word, Instruction& out) {
  if (bits(word, 30, 26) == 0x05) {
    if (bit(word, 31)) write(out, kLr);
    transfer(out, bit(word, 31) ? Flow::kCall : Flow::kJump, bits(word, 25, 0), 26);
  } else if (bits(word, 30, 25) == 0x1a) {  // cbz, cbnz
    transfer(out, Flow::kBranch, bits(word, 23, 5), 19);
  } else if (bits(word, 30, 25) == 0x1b) {  // tbz, tbnz
    transfer(out, Flow::kBranch, bits(word, 18, 5), 14);
  } else if (bits(word, 31, 24) == 0x54) {  // b.cond, of which two mean "always"
    transfer(out, bits(word, 3, 1) == 7 ? Flow::kJump : Flow::kBranch, bits(word, 23, 5), 19);
  } else if (bits(word, 31, 24) == 0xd4) {
    out.flow = (word & 0xffe0001f) == 0xd4000001 ? Flow::kSyscall : Flow::kTrap;
  } else if (bits(word, 31, 25) == 0x6b) {
    to_register(word, out);
  } else if (bits(word, 31, 22) == 0x354) {
    constexpr uint32_t kPaciasp = 0xd503233f, kPacibsp = 0xd503237f, kBti = 0xd503241f;
    out.padding = word == 0xd503201f;
    out.marker = word == kPaciasp || word == kPacibsp || (word & ~0xc0U) == kBti;
    if (bit(word, 21)) write(out, not_sp(bits(word, 4, 0)));  // mrs
  } else {
    out.flow = Flow::kInvalid;
  }
}

void load_or_store(uint32_t word, Instruction& out) {
  const Register rt = not_sp(bits(word, 4, 0)), base = bits(word, 9, 5);
  const bool general = !bit(word, 26);
  const auto write_back = [&](int64_t distance) {
    if (base == kSp) {
      out.stack_change = static_cast<int32_t>(distance);
    } else {
      out.writes |= set_of(base);
    }
  };
  const uint32_t size = bits(word, 31, 30);
  if (bits(word, 29, 27) == 3 && !bit(word, 24)) {  // literal
    out.pc_relative = true;
    out.access = out.address + sign_extend(bits(word, 23, 5), 19) * 4;
    if (general && size != 3) write(out, rt, Operation::kLoad);
    if (!general && size == 3) out.flow = Flow::kInvalid;
    return;
  }
  out.pointers = set_of(base);
  if (bits(word, 29, 27) == 5) {  // pair
    const int scale = general ? 4 << bit(word, 31) : 4 << size;
    if (bit(word, 23)) write_back(sign_extend(bits(word, 21, 15), 7) * scale);
    if (general && bit(word, 22)) {
      write(out, not_sp(bits(word, 14, 10)), Operation::kLoad);
      write(out, rt, Operation::kLoad);
    }
  } else if (bits(word, 29, 27) == 7) {
    const uint32_t kind = bits(word, 23, 22);
    const bool unscaled = !bit(word, 24), atomic = unscaled && bit(word, 21) && !bits(word, 11, 10);
    if (unscaled && !bit(word, 21) && bit(word, 10)) write_back(sign_extend(bits(word, 20, 12), 9));
    if (unscaled && bit(word, 21) && bits(word, 11, 10) == 2) {
      out.pointers |= set_of(not_sp(bits(word, 20, 16)));
    }
    if (!unscaled) out.immediate = bits(word, 21, 10) << (general || kind < 2 ? size : 4);
    const bool prefetch = size == 3 && kind == 2 && !atomic;
    if (general && !prefetch && (kind != 0 || atomic)) write(out, rt, Operation::kLoad);
  } else if (general) {  // exclusive and ordered
    write(out, bit(word, 22) ? rt : not_sp(bits(word, 20, 16)), Operation::kLoad);
  } else if (bit(word, 23)) {  // vector structures, with an increment that we do not work out
    out.writes |= set_of(base);
  }
}

// addvl and addpl grow a frame by a multiple of the vector length.
void scalable_vector(uint32_t word, Instruction& out) {
  if ((word & 0xffa0f800) != 0x04205000) return;
  out.source = bits(word, 20, 16);
  write(out, bits(word, 4, 0), Operation::kSubtract);
}

}  // namespace

Instruction decode(ByteView bytes, uint64_t address) {
  Instruction out{.address = address, .bytes = bytes.data(), .size = 4};
  const uint32_t word = bytes.size() < 4 ? 0 : load<uint32_t>(bytes.data());
  const uint32_t group = bits(word, 28, 25);
  if (bytes.size() < 4 || group == 1 || group == 3) {
    out.flow = Flow::kInvalid;
  } else if (group == 0) {
    // With the top bit set it is SME; `udf` is a trap, and zero also fills gaps between functions.
    if (!bit(word, 31)) out.flow = word >> 16 == 0 ? Flow::kTrap : Flow::kInvalid;
    out.padding = word == 0;
    out.unusual = true;
  } else if (group == 2) {
    scalable_vector(word, out);
  } else if (group >> 1 == 4) {
    with_immediate(word, out);
  } else if (group >> 1 == 5) {
    branch_or_system(word, out);
  } else if ((group & 5) == 4) {
    load_or_store(word, out);
  } else if ((group & 7) == 5) {
    with_registers(word, out);
  }
  find_temporaries(word, out);
  return out;
}

}  // namespace rewritelab::isa::aarch64
