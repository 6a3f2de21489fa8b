// The pieces that inserted code on x86_64 is made of.
#pragma once

#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {

constexpr int32_t kRedZone = 128;
constexpr uint8_t kLoad = 0x8b, kStore = 0x89, kCompare = 0x39, kExclusiveOr = 0x31;

// mov, cmp or xor between `number` and offset(%rsp).
inline void move_stack(Assembler& out, uint8_t direction, Register number, int32_t offset) {
  const bool near = fits_signed(offset, 8);
  out.bytes({static_cast<uint8_t>(0x48 | bit(number, 3) << 2), direction,
             static_cast<uint8_t>((near ? 0x44 : 0x84) | (number & 7) << 3), 0x24});
  if (near) {
    out.bytes({static_cast<uint8_t>(offset)});
  } else {
    out.word(offset);
  }
}

inline void move_stack_pointer(Assembler& out, int32_t distance) {
  out.bytes({0x48, 0x8d, 0xa4, 0x24});  // lea distance(%rsp), %rsp
  out.word(distance);
}

// `depth` is how far inserted code has moved the stack pointer already.
inline void call_thunk(uint64_t thunk, uint64_t function, int32_t depth, Assembler& out) {
  constexpr int32_t kDepth = kRedZone + 8;
  move_stack_pointer(out, -kDepth);
  out.note_stack_depth(depth + kDepth);
  move_stack(out, kStore, kRax, 0);
  out.link(Link::Form::kAddress, function, kRax);
  out.link(Link::Form::kCall, thunk);
  move_stack(out, kLoad, kRax, 0);
  move_stack_pointer(out, kDepth);
  out.note_stack_depth(depth);
}

}  // namespace rewritelab::isa::x86_64
