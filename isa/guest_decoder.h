// Puts the rewriter's own decoder into the guest, so that there is one decoder for each ISA.
// SPDX-License-Identifier: MIT
#pragma once

#include "isa/detours.h"
#include "isa/instruction.h"

namespace rewritelab::isa {

static_assert(static_cast<int>(Flow::kInvalid) == FLOW_INVALID &&
              static_cast<int>(Flow::kReturn) == FLOW_RETURN && kNoRegister == NO_REGISTER);

// Inlined with the decoder, it leaves out the work for all that it does not ask.
inline void decode_for_guest(Instruction (*decode)(ByteView, uint64_t), Register number,
                             uintptr_t address, uintptr_t limit, decoded& out) {
  const Instruction in =
      decode({reinterpret_cast<const uint8_t*>(address), limit - address}, address);
  const bool only_writes = in.flow == Flow::kNext && (in.reads & set_of(in.destination)) == 0;
  const uint64_t reference = in.access != 0 ? in.access : in.immediate;
  const bool sets_number = (in.writes & set_of(number)) != 0;
  out = {.target = has_target(in.flow) ? in.target : reference,
         .size = in.size,
         .flow = static_cast<uint8_t>(in.flow),
         .field_offset = in.field_offset,
         .pc_relative = in.pc_relative,
         .padding = in.padding,
         .marker = in.marker,
         .prefix = in.prefix,
         .unusual = in.unusual,
         .sets_number = sets_number,
         .is_constant = in.operation == Operation::kConstant,
         .kills = only_writes ? in.destination : kNoRegister};
}

}  // namespace rewritelab::isa
