// Follows one function through all its parts, and decides whether a block can go above its frame.
#pragma once

#include "rewriters/analysis/module.h"
#include "rewriters/call_policy/frame_rules.h"
#include "rewriters/canary/registers.h"

namespace rewritelab::rewriters::canary {

// What every survey of a module looks up.
struct Surroundings {
  explicit Surroundings(const Module& module);

  const Module& module;
  Evaluator evaluator;
  std::vector<FrameRule> stated;                          // by slot
  std::vector<std::vector<const UnwindRecord*>> records;  // by function, all that overlap it
};

struct Survey {
  std::string_view obstacle;           // empty if the block can be added
  std::vector<const Function*> parts;  // itself, and then its cold parts
  std::vector<Index> exits;
  std::vector<Index> crossings;  // these reach the caller's frame, and need correcting
  std::vector<Index> restarts;   // these branch to its first instruction

  bool signs = false;  // its return address

  struct Call {
    Index target;
    int32_t height;  // of the callee's entry
  };
  std::vector<Call> calls;
  int32_t highest = -1;  // offset from its entry at which it is seen to reach memory
};

Survey survey(const Surroundings& surroundings, const Function& function);

}  // namespace rewritelab::rewriters::canary
