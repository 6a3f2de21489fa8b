// An address in a guest. It is a type of its own so that the host cannot follow it by mistake:
// only an AddressSpace can.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rewritelab::emu {

template <typename T = uint8_t>
struct Pointer {
  uint64_t address = 0;

  explicit operator bool() const { return address != 0; }
  Pointer operator+(uint64_t count) const { return {address + count * sizeof(T)}; }
  template <typename Other>
  Pointer<Other> as() const {
    return {address};
  }
};

using Buffer = Pointer<uint8_t>;
using String = Pointer<char>;

constexpr uint64_t kPageSize = 4096;
constexpr int kPageShift = 12;

}  // namespace rewritelab::emu
