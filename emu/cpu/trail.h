// Where a thread last ran before it entered a relay: code that makes system calls for other code.
//
// Only code in mapped files leaves a trail, so whatever anonymous code lies on the way is passed
// over. Addresses are kept as they are, and looked up only when a call is made.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "emu/cpu/profile.h"
#include "emu/kernel/options.h"

namespace rewritelab::emu {

// Parts of files, which are known by their paths without links.
class Extents {
 public:
  explicit Extents(const std::vector<Options::Extent>& extents) : extents_(extents) {}

  bool holds(const Origin& place) { return stretch_at(place).inside; }
  // The longest range of offsets around a place that lies all inside, or all outside.
  struct Stretch {
    uint64_t begin, end;
    bool inside;
  };
  Stretch stretch_at(const Origin& place);

 private:
  const std::vector<Options::Extent>& extents_;
  std::map<std::string, std::string> real_paths_;
};

class Trail {
 public:
  // A signal's handler leaves no trail in the code that it interrupts. `stack` is that code's.
  void enter_handler(uint64_t stack);
  void leave_handler(uint64_t stack);

 private:
  friend class Relays;
  struct Block {
    uint64_t address = 0;
    uint32_t size = 0;
  };
  struct Steps {
    std::array<Block, 2> outside;  // the latest first; a short jump may lead to a long one
    uint64_t in_relay = 0;         // the latest block, unless one outside came after it
  };

  Steps steps_;
  std::vector<std::pair<uint64_t, Steps>> interrupted_;
};

class Relays {
 public:
  // `call` is the system-call instruction.
  Relays(const std::vector<Options::Extent>& extents, Bytes call, unsigned alignment)
      : extents_(extents), call_(std::move(call)), alignment_(alignment) {}

  bool holds(const Origin& place) { return extents_.holds(place); }
  void enter_block(Trail& trail, const AddressSpace& memory, uint64_t address, uint32_t size) {
    Known& known = known_[(address >> kPageShift) % known_.size()];
    if (known.code_version != memory.code_version() || address - known.begin >= known.size)
      known = classify(memory, address);
    Trail::Steps& steps = trail.steps_;
    if (known.kind == Kind::relay) {
      steps.in_relay = address;
    } else if (known.kind == Kind::file) {
      steps = {{{{address, size}, steps.in_relay != 0 ? Trail::Block{} : steps.outside[0]}}};
    }
  }

  // The system-call instruction that its file has, and memory no longer has, at the trail's end.
  std::optional<Origin> replaced_call(const Trail& trail, AddressSpace& memory);
  // The latest block in any file, a relay included.
  static Origin latest(const Trail& trail, const AddressSpace& memory);

 private:
  enum class Kind : uint8_t { anonymous, file, relay };
  struct Known {
    uint64_t code_version = 0, begin = 0, size = 0;
    Kind kind = Kind::anonymous;
  };

  Known classify(const AddressSpace& memory, uint64_t address);
  std::optional<Origin> replaced_call(Trail::Block block, AddressSpace& memory);

  Extents extents_;
  Bytes call_;
  unsigned alignment_;
  std::array<Known, 1024> known_;
};

}  // namespace rewritelab::emu
