// Little-endian values in unaligned buffers. Hosts and guests are all little-endian.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace rewritelab {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::vector<uint8_t>;
using ByteView = std::span<const uint8_t>;

template <typename T>
T load(const uint8_t* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <typename T>
void store(uint8_t* destination, const T& value) {
  std::memcpy(destination, &value, sizeof value);
}

template <typename T>
void append(Bytes& bytes, const T& value) {
  bytes.resize(bytes.size() + sizeof value);
  store(&bytes[bytes.size() - sizeof value], value);
}

constexpr uint64_t align_down(uint64_t value, uint64_t unit) { return value & ~(unit - 1); }
constexpr uint64_t align_up(uint64_t value, uint64_t unit) {
  return align_down(value + unit - 1, unit);
}

}  // namespace rewritelab
