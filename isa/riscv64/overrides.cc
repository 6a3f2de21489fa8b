// Answers for the counters, by replacing a function inside Unicorn as emu/cpu/overrides.cc does.
// They would give the host's own cycle count, and have no hook.
#include "isa/riscv64/processor.h"

namespace rewritelab::isa::riscv64 {
namespace {

Surroundings* counter_source = nullptr;

}  // namespace

void UserProcessor::install_overrides() { counter_source = &surroundings_; }

extern "C" int riscv_csrrw_riscv64(void* state, int number, uint64_t* old_value, uint64_t new_value,
                                   uint64_t write_mask) {
  constexpr int kCycle = 0xc00;
  constexpr int kInstructionsRetired = 0xc02;  // the time lies between the two
  static const auto original =
      unicorn_function<decltype(riscv_csrrw_riscv64)>("riscv_csrrw_riscv64");
  if (number < kCycle || number > kInstructionsRetired || write_mask != 0) {
    return original(state, number, old_value, new_value, write_mask);
  }
  if (old_value != nullptr) *old_value = counter_source->cycles();
  return 0;
}

}  // namespace rewritelab::isa::riscv64
