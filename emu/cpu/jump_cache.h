// Where the translated code for a guest address is, for returns and indirect jumps.
//
// Unicorn's own cache is small, and works out the whole mode of the CPU for every look-up, which
// never changes under Linux. That took a third of the time of an interpreter.
#pragma once

#include <array>
#include <cstdint>

namespace rewritelab::emu {

class JumpCache {
 public:
  // Null if it is not known.
  void* find(uint64_t address) const {
    const Entry& entry = entries_[slot(address)];
    return entry.key == (address ^ epoch_) && address < kEpochUnit ? entry.code : nullptr;
  }
  void add(uint64_t address, void* code) { entries_[slot(address)] = {address ^ epoch_, code}; }
  void clear() {
    epoch_ += kEpochUnit;
    if (epoch_ == 0) entries_ = {};
  }

 private:
  struct Entry {
    uint64_t key = 0;
    void* code = nullptr;
  };
  static constexpr uint64_t kEpochUnit = uint64_t{1} << 48;  // no code lies above it
  static constexpr uint64_t kSlots = 1 << 14;

  static uint64_t slot(uint64_t address) { return (address >> 1 ^ address >> 15) % kSlots; }

  uint64_t epoch_ = 0;
  std::array<Entry, kSlots> entries_{};
};

}  // namespace rewritelab::emu
