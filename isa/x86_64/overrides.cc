// Mends Unicorn's SSE status, by replacing functions inside it as emu/cpu/overrides.cc does.
//
// Its arithmetic gathers exception flags beside MXCSR but never shows them there, so fetestexcept
// would see none; and it applies flush-to-zero to the x87 unit instead.
#include "isa/x86_64/processor.h"

namespace rewritelab::isa::x86_64 {
namespace {

// The part of QEMU's CPU state that ends in MXCSR.
struct SseState {
  uint8_t tininess, rounding, flags, precision, flush_to_zero, unused[3];
  uint32_t mxcsr;
};

constexpr uint32_t kExceptionFlags = 0x3d;  // the same bits in both places
constexpr uint32_t kFlushToZero = 0x8000;
// Written once, to find MXCSR in the state. It has reserved bits, so no guest's value is like it.
constexpr uint32_t kMarker = 0x5a5a1f80;

SseState* sse = nullptr;
uintptr_t mxcsr_offset = ~uintptr_t{0};

}  // namespace

void UserProcessor::install_overrides() { set(UC_X86_REG_MXCSR, kMarker); }

void UserProcessor::gather_exception_flags() {
  constexpr uint32_t kFlushed = 0x80;
  constexpr uint32_t kUnderflowAndInexact = 0x30;
  sse->mxcsr |= (sse->flags & kExceptionFlags) | (sse->flags & kFlushed ? kUnderflowAndInexact : 0);
}

extern "C" {

void update_mxcsr_status_x86_64(uint8_t* state) {
  static const auto original = unicorn_function<void(uint8_t*)>("update_mxcsr_status_x86_64");
  constexpr uintptr_t kSearched = 2048;
  for (uintptr_t at = offsetof(SseState, mxcsr); sse == nullptr && at < kSearched; at += 4) {
    if (load<uint32_t>(state + at) != kMarker) continue;
    mxcsr_offset = at;
    sse = reinterpret_cast<SseState*>(state + at - offsetof(SseState, mxcsr));
  }
  if (sse == nullptr) return original(state);
  const uint32_t mxcsr = sse->mxcsr;
  sse->mxcsr &= ~kFlushToZero;
  original(state);
  sse->mxcsr = mxcsr;
  sse->flags = mxcsr & kExceptionFlags;
  sse->flush_to_zero = mxcsr & kFlushToZero ? 1 : 0;
}

// Translated code can call only helpers that Unicorn knows, so this one gets a second job. Its
// first is to raise unmasked x87 exceptions.
void helper_fwait_x86_64(void* state) {
  static const auto original = unicorn_function<void(void*)>("helper_fwait_x86_64");
  UserProcessor::gather_exception_flags();
  original(state);
}

// stmxcsr is translated to a plain load from the state; a call to the helper above goes before it.
void tcg_gen_op3_x86_64(void* context, int operation, uintptr_t first, uintptr_t second,
                        uintptr_t third) {
  static const auto original = unicorn_function<decltype(tcg_gen_op3_x86_64)>("tcg_gen_op3_x86_64");
  static const auto emit_call =
      unicorn_function<void(void*, void (*)(void*), void*, int, uintptr_t*)>(
          "tcg_gen_callN_x86_64");
  if (third == mxcsr_offset) emit_call(context, helper_fwait_x86_64, nullptr, 1, &second);
  original(context, operation, first, second, third);
}

void helper_fxsave_x86_64(void* state, uint64_t address) {
  static const auto original = unicorn_function<void(void*, uint64_t)>("helper_fxsave_x86_64");
  UserProcessor::gather_exception_flags();
  // A fault in it finds the guest's PC by its return address, so this must be a tail call.
  return original(state, address);
}

}  // extern "C"

}  // namespace rewritelab::isa::x86_64
