// Takes RNDR and RNDRRS away, by replacing a function inside Unicorn as emu/cpu/overrides.cc does.
// They would give random numbers that no seed can repeat, and HWCAP does not promise them.
#include "isa/aarch64/processor.h"

namespace rewritelab::isa::aarch64 {
namespace {

using FindRegister = const void*(void* table, uint32_t key);
FindRegister* original = nullptr;

}  // namespace

void UserProcessor::install_overrides() {
  original = unicorn_function<FindRegister>("get_arm_cp_reginfo_aarch64");
}

extern "C" const void* get_arm_cp_reginfo_aarch64(void* table, uint32_t key) {
  constexpr uint32_t kRandomNumber = 0x1013d920;  // QEMU's key for RNDR; RNDRRS is the next
  return (key & ~1U) == kRandomNumber ? nullptr : original(table, key);
}

}  // namespace rewritelab::isa::aarch64
