// The two sources of frame rules side by side, so that each can be tested against the other.
#pragma once

#include "rewriters/call_policy/frame_rules.h"

namespace rewritelab::rewriters {

struct FrameOpinions {
  FrameRule stated;    // by the unwind tables
  FrameRule followed;  // through the code; from the same register as `stated`, if it can be
  FrameRule chosen;
};

std::vector<FrameOpinions> compare_frame_rules(const Module& module, std::span<const Index> places);

}  // namespace rewritelab::rewriters
