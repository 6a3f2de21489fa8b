// Fields of instruction words.
#pragma once

#include <cstdint>

namespace rewritelab::isa {

// Bits `high` down to `low`, as ISA manuals number them.
constexpr uint32_t bits(uint64_t word, int high, int low) {
  return (word >> low) & ((uint64_t{1} << (high - low + 1)) - 1);
}
constexpr uint32_t bit(uint64_t word, int position) { return bits(word, position, position); }

constexpr int64_t sign_extend(uint64_t value, int width) {
  return static_cast<int64_t>(value << (64 - width)) >> (64 - width);
}
constexpr bool fits_signed(int64_t value, int width) { return sign_extend(value, width) == value; }

}  // namespace rewritelab::isa
