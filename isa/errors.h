// The two ways in which the C++ side turns a file down. Each carries one line for the user.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace rewritelab {

std::string hex(uint64_t value);

// The input is not what it claims to be.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The input is well formed, but cannot be rewritten soundly.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
  Refusal(uint64_t address, const std::string& reason)
      : std::runtime_error("at " + hex(address) + ": " + reason) {}
};

inline std::string hex(uint64_t value) {
  std::string digits;
  do {
    digits.insert(digits.begin(), "0123456789abcdef"[value % 16]);
  } while (value /= 16);
  return "0x" + digits;
}

}  // namespace rewritelab
