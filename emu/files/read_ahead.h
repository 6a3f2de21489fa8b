// Serves a run of small reads from one read of the host's file.
//
// It is forgotten at every other contact with the host and at every turn of a thread, so a guest
// cannot learn that a file has changed and then read its old bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace rewritelab::emu {

class ReadAhead {
 public:
  static constexpr size_t kLargestRead = 512;

  void forget() { owner_ = nullptr; }

  // `fill(offset, bytes)` reads the file, and is short only at its end.
  template <typename Fill>
  size_t read(const void* owner, uint64_t offset, std::span<uint8_t> bytes, Fill fill) {
    if (owner != owner_ || offset < start_ || offset - start_ > held_.size() - bytes.size()) {
      size_ = fill(offset, std::span<uint8_t>(held_));
      start_ = offset;
      owner_ = owner;
    }
    const size_t skipped = std::min<size_t>(offset - start_, size_);
    const size_t count = std::min(bytes.size(), size_ - skipped);
    std::copy_n(held_.begin() + skipped, count, bytes.begin());
    return count;
  }

 private:
  const void* owner_ = nullptr;
  uint64_t start_ = 0;
  size_t size_ = 0;
  std::array<uint8_t, 4 * kLargestRead> held_{};
};

inline ReadAhead read_ahead;

}  // namespace rewritelab::emu
