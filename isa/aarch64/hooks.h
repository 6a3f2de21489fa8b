// The pieces that inserted code on aarch64 is made of.
#pragma once

#include "isa/aarch64/architecture.h"
#include "isa/bits.h"

namespace rewritelab::isa::aarch64 {

constexpr uint32_t kStripSignature = 0xd50320ff;                            // xpaclri
constexpr uint32_t kSignWithKeyA = 0xd503233f, kSignWithKeyB = 0xd503237f;  // paciasp, pacibsp

constexpr uint32_t move(Register to, Register from) { return add_immediate(to, from, 0); }
constexpr uint32_t move_half(Register to, uint32_t value, bool high) {  // movz, or movk
  return (high ? 0xf2a00000 : 0xd2800000) | bits(value, 15, 0) << 5 | to;
}

// `depth` is how far inserted code has moved the stack pointer already.
inline void spill(Assembler& out, Register first, Register second, int32_t depth = 0) {
  out.word(push_pair(first, second));
  out.note_stack_depth(depth + 16);
}

inline void unspill(Assembler& out, Register first, Register second, int32_t depth = 0) {
  out.word(pop_pair(first, second));
  out.note_stack_depth(depth);
}

// retaa or retab.
inline bool authenticates(const Instruction& exit) {
  return exit.flow == Flow::kReturn && bit(load<uint32_t>(exit.bytes), 11);
}

inline void call_thunk(uint64_t thunk, uint64_t function, int32_t depth, Assembler& out) {
  spill(out, kX16, kLr, depth);
  out.link(Link::Form::kAddress, function, kX16);
  out.link(Link::Form::kCall, thunk);
  unspill(out, kX16, kLr, depth);
}

// What signs a return address for such an exit.
inline uint32_t signature_for(const Instruction& exit) {
  return bit(load<uint32_t>(exit.bytes), 10) ? kSignWithKeyB : kSignWithKeyA;
}

}  // namespace rewritelab::isa::aarch64
