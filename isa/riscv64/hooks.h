// The pieces that inserted code on riscv64 is made of.
#pragma once

#include "isa/riscv64/architecture.h"

namespace rewritelab::isa::riscv64 {

constexpr uint32_t load_upper(Register to, int32_t value) {
  return ((value + 0x800) & 0xfffff000) | to << 7 | 0x37;
}

// `depth` is how far inserted code has moved the stack pointer already.
inline void spill(Assembler& out, Register first, Register second, int32_t depth = 0) {
  out.word(addi(kSp, kSp, -16));
  out.note_stack_depth(depth + 16);
  out.word(sd(first, kSp, 0));
  out.word(sd(second, kSp, 8));
}

inline void unspill(Assembler& out, Register first, Register second, int32_t depth = 0) {
  out.word(ld(first, kSp, 0));
  out.word(ld(second, kSp, 8));
  out.word(addi(kSp, kSp, 16));
  out.note_stack_depth(depth);
}

inline void call_thunk(uint64_t thunk, uint64_t function, int32_t depth, Assembler& out) {
  spill(out, kT1, kRa, depth);
  out.link(Link::Form::kAddress, function, kT1);
  out.link(Link::Form::kCall, thunk);
  unspill(out, kT1, kRa, depth);
}

}  // namespace rewritelab::isa::riscv64
