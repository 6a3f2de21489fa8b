// A thread's callers, found by watching its blocks: it needs no unwind tables and decodes nothing.
//
// A block ended in a call if the next one starts elsewhere, with the first one's end as its return
// address, or if it put another address of code into the link register and jumped. A frame is gone
// once it is returned to, or the stack pointer has risen past it.
#pragma once

#include <algorithm>
#include <vector>

#include "emu/cpu/profile.h"

namespace rewritelab::emu {

class CallStack {
 public:
  // `memory` is null where `link` is not a register but the word on top of the stack.
  void enter_block(uint64_t address, uint32_t size, uint64_t stack, uint64_t link,
                   const AddressSpace* memory) {
    constexpr size_t kDeepest = 1 << 20;
    const bool linked = memory != nullptr && link != previous_link_ && address != previous_end_ &&
                        (frames_.empty() || link != frames_.back().link) &&
                        memory->accessible(Buffer{link}, 1, Access::execute) == 1;
    const bool called = (linked || link == previous_end_) && link != address && link != 0;
    while (!frames_.empty()) {
      const Activation& top = frames_.back();
      if (stack < top.stack || (stack == top.stack && !called && address != top.link)) break;
      frames_.pop_back();
    }
    if (called && frames_.size() < kDeepest) frames_.push_back({link, stack});
    previous_end_ = address + size;
    previous_link_ = link;
  }

  // The last byte of each call instruction, the nearest first.
  std::vector<Origin> callers(const AddressSpace& memory) const {
    constexpr size_t kMost = 16;
    std::vector<Origin> found;
    for (size_t i = 1; i <= std::min(frames_.size(), kMost); ++i) {
      found.push_back(origin_of(memory, frames_[frames_.size() - i].link - 1));
    }
    return found;
  }

 private:
  struct Activation {
    uint64_t link;
    uint64_t stack;  // at the callee's entry
  };

  std::vector<Activation> frames_;
  uint64_t previous_end_ = 0;
  uint64_t previous_link_ = 0;
};

}  // namespace rewritelab::emu
