// A guest's stack_t, which is the same on every ISA.
#pragma once

#include <csignal>
#include <cstdint>

namespace rewritelab::isa {

struct SignalStack {
  uint64_t base = 0;
  uint32_t flags = SS_DISABLE;
  uint32_t padding = 0;
  uint64_t size = 0;

  bool holds(uint64_t stack_pointer) const {
    return stack_pointer > base && stack_pointer - base <= size;
  }
};

}  // namespace rewritelab::isa
