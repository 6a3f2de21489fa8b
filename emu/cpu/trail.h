// Where a thread last ran before it entered a relay: code that makes system calls for other code.
//
// Only code in mapped files leaves a trail, so whatever anonymous code lies on the way is passed
// over.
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
    const std::string* module;  // the place's, which lasts as long as these extents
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
  // The latest block in any file, a relay included.
  Origin latest() const {
    return steps_.module != nullptr ? Origin{*steps_.module, steps_.offset} : Origin{};
  }

 private:
  friend class Relays;
  struct Block {
    uint64_t address = 0;
    uint32_t size = 0;
  };
  struct Steps {
    std::array<Block, 2> outside;  // the latest first; a short jump may lead to a long one
    bool in_relay = false;
    // The latest block in any file, which may be unmapped by the time that it is asked for.
    const std::string* module = nullptr;
    uint64_t offset = 0;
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
    if (known.module == nullptr) return;
    Trail::Steps& steps = trail.steps_;
    if (!known.is_relay)
      steps.outside = {{{address, size}, steps.in_relay ? Trail::Block{} : steps.outside[0]}};
    steps.in_relay = known.is_relay;
    steps.module = known.module;
    steps.offset = known.offset + (address - known.begin);
  }

  // The system-call instruction that its file has, and memory lacks, at the trail's end.
  std::optional<Origin> replaced_call(const Trail& trail, AddressSpace& memory);

 private:
  struct Known {
    uint64_t code_version = 0, begin = 0, size = 0;
    const std::string* module = nullptr;  // null for anonymous memory
    uint64_t offset = 0;                  // of `begin`
    bool is_relay = false;
  };

  Known classify(const AddressSpace& memory, uint64_t address);
  std::optional<Origin> replaced_call(Trail::Block block, AddressSpace& memory);

  Extents extents_;
  Bytes call_;
  unsigned alignment_;
  std::array<Known, 1024> known_;
};

}  // namespace rewritelab::emu
