// The nodes of the call graph: stretches of code that calls enter only at their start.
//
// They are the module's functions, cut wherever else a call may arrive, and joined where one is
// reached only by running on from the last, as the rest of glibc's `clone` is.
#pragma once

#include "rewriters/analysis/module.h"

namespace rewritelab::rewriters {

constexpr uint32_t kNoRoutine = UINT32_MAX;

struct Routine {
  Index begin, end;
  const Function* function;  // the one that it starts in
  bool is_stub;              // an entry of a PLT
  bool is_open = false;      // an indirect jump may land on any of its instructions

  bool holds(Index index) const { return index >= begin && index < end; }
};

class Routines : public std::vector<Routine> {
 public:
  explicit Routines(const Module& module);

  uint32_t holding(Index index) const;
  // Whether branches of other routines lead to this slot.
  bool is_side_entry(Index index) const { return side_entries_[index]; }

 private:
  std::vector<bool> side_entries_;
};

}  // namespace rewritelab::rewriters
