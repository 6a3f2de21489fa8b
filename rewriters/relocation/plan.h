// Decides what happens at each slot once it is settled which functions move.
//
// Pointers stay, bodies move: every address that the program can hold is pinned, which means that
// it goes on working and leads to the moved code.
#pragma once

#include <set>

#include "rewriters/pass.h"

namespace rewritelab::rewriters {

// What has had to be given up so far. Each round of the engine can only add to it.
struct Concessions {
  std::vector<std::string_view> stay_reasons;  // by function; empty for one that moves
  std::set<Index> evicted;                     // calls and system calls whose bytes a jump needs

  std::set<Index> vacated;  // the starts of functions that cannot keep any code in place

  std::vector<bool> moves() const;
};

// What the guest will do with the moved code.
struct Placement {
  bool scatters = false;       // puts each function somewhere else
  bool has_own_pages = false;  // changes the protection of bodies
  // In order. Jumps there must not give away where bodies are.
  std::vector<Range> readable;

  bool is_readable(uint64_t begin, uint64_t end) const;
};

class Plan {
 public:
  enum Flag : uint8_t {
    kMoves = 1 << 0,
    kStays = 1 << 1,  // a call or system call that moved code comes back to run
    kPinned = 1 << 2,
    kEntryHooks = 1 << 3,
    kHooks = 1 << 4,
    kCrossTarget = 1 << 5,  // of a jump from another function that moves
    kKept = 1 << 6,         // has a moved copy, and works where it is too
  };

  // Adds to `concessions` if it cannot be done as they stand; `is_settled` then says false.
  Plan(const Module& module, const Passes& passes, const Placement& placement,
       Concessions& concessions);

  bool is_settled() const { return settled_; }
  bool has(Index index, unsigned any) const {
    return index != kNoIndex && (flags_[index] & any) != 0;
  }
  // The register for a far jump to code that does not move.
  Register scratch_for_unmoved(Index index) const;
  // Concedes something for a pin that has too little room before `neighbor`.
  void make_room(Index pin, Index neighbor);

  const Module& module;
  const Placement& placement;

 private:
  void choose_slots(const Function& function, const Passes& passes);
  void choose_kept(const Function& function);
  void pin_targets(const Function& function);
  void choose_staying(const Function& function);
  void check_reach(const Function& function);
  void pin(Index index);
  void leave(const Function& function, std::string_view reason);

  const Listing& listing_;
  Concessions& concessions_;
  std::vector<uint8_t> flags_;
  bool settled_ = true;
};

}  // namespace rewritelab::rewriters
