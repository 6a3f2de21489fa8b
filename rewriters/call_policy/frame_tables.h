// The frame rules that a file's unwind tables state.
#pragma once

#include "rewriters/call_policy/frame_rules.h"

namespace rewritelab::rewriters {

// kUnknown where no record covers a place, or a FrameRule cannot say what the record does.
std::vector<FrameRule> stated_frame_rules(const Module& module, std::span<const Index> places);

}  // namespace rewritelab::rewriters
