// The decoder for x86_64, compiled into the guest.
// SPDX-License-Identifier: MIT
#include "isa/guest_decoder.h"

// In one unit with its caller, so that unused results are not computed.
#include "isa/x86_64/decode.cc"  // NOLINT(bugprone-suspicious-include)

// No code is inserted here that would need them.
void rewritelab::isa::x86_64::find_temporaries(const Fields&, Instruction&) {}

void decode_at(uintptr_t address, uintptr_t limit, decoded* out) {
  using namespace rewritelab::isa;
  constexpr Register kSyscallNumber = x86_64::kRax;
  decode_for_guest(x86_64::decode, kSyscallNumber, address, limit, *out);
}

void decode_flow_at(uintptr_t address, uintptr_t limit, decoded* out) {
  using namespace rewritelab::isa;
  const x86_64::Skimmed skimmed = limit - address < LONGEST_INSTRUCTION
                                      ? x86_64::Skimmed{}
                                      : x86_64::skim(reinterpret_cast<const uint8_t*>(address));
  if (skimmed.size == 0) return decode_at(address, limit, out);
  out->size = skimmed.size;
  out->flow = static_cast<uint8_t>(skimmed.flow);
  out->pc_relative = skimmed.pc_relative;
  out->target = address + skimmed.size + skimmed.distance;
  out->prefix = false;
}
