// A small seeded generator (SplitMix64). It is repeatable, not secret.
#pragma once

#include <cstdint>

namespace rewritelab::emu {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t value = state_ += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
  }
  uint64_t below(uint64_t bound) { return next() % bound; }
  // An unrelated stream for each key.
  Random branch(uint64_t key) const { return Random(Random(*this).next() ^ Random(~key).next()); }

 private:
  uint64_t state_;
};

}  // namespace rewritelab::emu
