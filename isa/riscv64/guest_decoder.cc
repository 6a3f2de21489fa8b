// The decoder for riscv64, compiled into the guest.
// SPDX-License-Identifier: MIT
#include "isa/guest_decoder.h"

// In one unit with its caller, so that unused results are not computed.
#include "isa/riscv64/decode.cc"  // NOLINT(bugprone-suspicious-include)

// No code is inserted here that would need them.
void rewritelab::isa::riscv64::find_temporaries(Instruction&) {}

void decode_at(uintptr_t address, uintptr_t limit, decoded* out) {
  using namespace rewritelab::isa;
  constexpr Register kSyscallNumber = 17;
  decode_for_guest(riscv64::decode, kSyscallNumber, address, limit, *out);
}

void decode_flow_at(uintptr_t address, uintptr_t limit, decoded* out) {
  decode_at(address, limit, out);
}
