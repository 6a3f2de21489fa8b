// Follows every function's frame through its instructions, with no help from unwind rules.
//
// Branches carry a layout for certain. A call may never return, a jump table may not belong to its
// jump, and a pointer may name a function or a label; there each layout that could arrive is tried
// on the code ahead, which shows the right one by returning with it.
#pragma once

#include "rewriters/analysis/module.h"
#include "rewriters/call_policy/frame_layout.h"

namespace rewritelab::rewriters {

// The layout after each call, and before each system call, of `places`, if some path leads there.
std::vector<std::optional<FrameLayout>> follow_frames(const Module& module,
                                                      std::span<const Index> places);

}  // namespace rewritelab::rewriters
