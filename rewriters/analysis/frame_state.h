// What is known about a function's frame at one instruction, and how an instruction changes it.
#pragma once

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// A register's distance from the stack pointer that the function was entered with.
struct [[gnu::packed]] Height {
  // Where paths meet, the later kind wins.
  enum class Certainty : uint8_t {
    kNone,       // no path has come here
    kGuessed,    // only paths of unknown origin have
    kKnown,      // `offset` holds it
    kUncertain,  // somewhere in this frame
    kForeign,    // perhaps in another frame or stack
  };

  Certainty certainty = Certainty::kNone;
  int32_t offset = 0;

  bool operator==(const Height&) const = default;
  bool is_known() const { return certainty == Certainty::kKnown; }
  bool is_zero() const { return is_known() && offset == 0; }
  bool may_be_zero() const { return is_known() ? offset == 0 : certainty != Certainty::kForeign; }
  bool contradicts(Height other) const {
    return is_known() && other.is_known() && offset != other.offset;
  }
};

struct FrameState {
  Height stack, frame;
  bool exposed : 1 = false;      // the return address has been open to writes to memory
  bool overwritten : 1 = false;  // the link register was set by something other than a load
  bool had_frame : 1 = false;
  bool realigned : 1 = false;  // the stack pointer was rounded down, and must come back from a copy
  bool unseen : 1 = false;     // on some path, inserted code has not seen this frame's entry

  bool operator==(const FrameState&) const = default;
  // True if that changed anything.
  bool merge(const FrameState& other);
  FrameState after(const Listing& listing, Index index) const;
};

}  // namespace rewritelab::rewriters
