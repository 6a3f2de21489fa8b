// Follows the stack pointer and the return address from every function entry.
//
// This tells a return or a tail call, where the return address can be checked, from what only looks
// like one: longjmp, a context switch, the landing of an exception, a jump to a cold part.
#pragma once

#include "rewriters/analysis/module.h"

namespace rewritelab::rewriters {

struct Frames {
  enum Role : uint8_t {
    kEntersFunction = 1 << 0,  // its branch or jump arrives as a call does
    kFallsIntoEntry = 1 << 1,  // the same for running on into the next slot
    kExposedExit = 1 << 2,     // uses the return address from its entry, which may have changed
    kSwitchesStack = 1 << 3,   // a return or an indirect jump that leaves from some other frame
    kCallsWithoutFrame = 1 << 4,
  };
  std::vector<uint8_t> roles;  // by slot

  // By function.
  std::vector<bool> leads_to_exposed_exit;
  std::vector<std::string_view> doubts;  // why some exit cannot be matched with an entry
  std::vector<uint32_t> families;        // the same number for those that continue into one another
};

// `moves` says which functions can get code at their entries.
Frames analyze_frames(const Module& module, const std::vector<bool>& moves);

}  // namespace rewritelab::rewriters
