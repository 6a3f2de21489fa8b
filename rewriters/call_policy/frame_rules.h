// How to get from a call, or a system call, to the frame of its function's caller.
#pragma once

#include <span>

#include "rewriters/analysis/module.h"

namespace rewritelab::rewriters {

// `frame_rule` of guest/tables.h.
struct FrameRule {
  enum Kind : int32_t { kUnknown, kAboveStackPointer, kAboveFramePointer, kOutermost };
  static constexpr int32_t kInItsRegister = 0, kNotKept = 1;

  Kind kind = kUnknown;
  int32_t distance = 0;
  int32_t return_address = kInItsRegister;
  int32_t frame_pointer = kInItsRegister;

  bool operator==(const FrameRule&) const = default;
};

// A rule for each of `places`, which are in order. For a call it holds for the registers as they
// are after the return, and for a system call as they are before it. A rule is right or kUnknown.
std::vector<FrameRule> find_frame_rules(const Module& module, std::span<const Index> places);

}  // namespace rewritelab::rewriters
