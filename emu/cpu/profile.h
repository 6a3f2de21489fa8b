// Counts how often each block of code runs, by the file and offset that it was mapped from.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "emu/memory/address_space.h"

namespace rewritelab::emu {

// What is known of code in anonymous memory, which has no file to tell what it is.
struct Surroundings {
  std::string module;     // of the nearest executable mapping of a file below it, if there is one
  uint64_t offset = 0;    // where that mapping starts in the file
  uint64_t distance = 0;  // from that start
  uint32_t lead = 0;      // how many of the bytes lie before the address
  std::string bytes;
  auto operator<=>(const Surroundings&) const = default;  // NOLINT(modernize-use-nullptr)
};
// Empty unless the address lies in executable anonymous memory.
Surroundings surroundings_of(AddressSpace& memory, uint64_t address, uint32_t size);

class Profile {
 public:
  struct Block {
    std::string module;  // the host's path; empty for anonymous memory
    uint64_t offset;     // the address itself for anonymous memory
    uint32_t size;
    uint32_t instructions;
    Surroundings surroundings;
    auto operator<=>(const Block&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  // Counts a block that was seen lately; false if it has to go through `count`.
  bool count_again(const AddressSpace& memory, uint64_t address) {
    const Recent& recent = recent_[slot(address)];
    if (recent.address != address || recent.code_version != memory.code_version()) return false;
    ++*recent.executions;
    return true;
  }
  void count(AddressSpace& memory, uint64_t address, uint32_t size, uint32_t instructions);
  // The code at this address may now be another block.
  void forget_address(uint64_t address) { recent_[slot(address)] = {}; }

  const std::map<Block, uint64_t>& executions() const { return executions_; }

 private:
  static constexpr size_t kSlots = 1 << 15;
  struct Recent {
    uint64_t address = 0;
    uint64_t code_version = 0;
    uint64_t* executions = nullptr;
  };

  static size_t slot(uint64_t address) { return (address >> 1 ^ address >> 16) % kSlots; }

  std::vector<Recent> recent_ = std::vector<Recent>(kSlots);
  std::map<Block, uint64_t> executions_;
  size_t anonymous_blocks_ = 0;
};

// Where the byte at an address came from.
struct Origin {
  std::string module;
  uint64_t offset = 0;
  auto operator<=>(const Origin&) const = default;  // NOLINT(modernize-use-nullptr)
};
Origin origin_of(const AddressSpace& memory, uint64_t address);

}  // namespace rewritelab::emu
