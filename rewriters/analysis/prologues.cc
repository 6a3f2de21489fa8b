#include "rewriters/analysis/prologues.h"

namespace rewritelab::rewriters {
namespace {

constexpr Index kLongestPrologue = 16;

// The instruction that first moves the stack pointer in this straight run, if it moves it down.
Index frame_opening(const Listing& listing, Index start) {
  const Register stack = listing.architecture.stack_pointer;
  for (Index index = start; index != kNoIndex && index - start < kLongestPrologue;
       index = listing.next(index)) {
    if (listing[index].flow != Flow::kNext || listing[index].has(kSuspect | kData)) break;
    if (!listing[index].changes_frame) continue;
    const Instruction instruction = listing.decode(index);
    const bool subtracts = instruction.operation == Operation::kAddImmediate &&
                           instruction.destination == stack && instruction.source == stack &&
                           instruction.immediate < 0;
    return subtracts || instruction.stack_change < 0 ? index : kNoIndex;
  }
  return kNoIndex;
}

// After a call the link register is worth nothing, so code that saves it is no return site.
bool saves_return_address(const Listing& listing, Index start) {
  const isa::RegisterSet link = isa::set_of(listing.architecture.link_register);
  for (Index index = frame_opening(listing, start);
       index != kNoIndex && index - start < kLongestPrologue && listing[index].flow == Flow::kNext;
       index = listing.next(index)) {
    const Instruction instruction = listing.decode(index);
    if ((instruction.writes & link) != 0) break;
    if ((instruction.reads & link) != 0) return instruction.pointers != 0;
  }
  return false;
}

// A function that is nothing but this jump.
bool is_thunk(const Listing& listing, Index jump) {
  Index start = jump;
  while (!listing[start].has(kCalled | kAddressTaken)) {
    if (start == 0 || !listing[start - 1].has(kPadding)) return false;
    --start;
  }
  return true;
}

bool is_tail_call(const Listing& listing, const Region& from, Index jump) {
  const Index target = listing[jump].target;
  if (!listing.is_orphan(target) || !listing.looks_clean(jump)) return false;
  // A described function has no undescribed parts, unless it is assembly.
  if (from.described && !from.jumps_indirectly && is_thunk(listing, jump)) return true;
  // Where arguments are pushed, the stack pointer goes up and down in the middle of a function too.
  const bool pushes = listing.architecture.link_register == isa::kNoRegister;
  return (from.described || !pushes) && listing.follows_epilogue(jump) &&
         frame_opening(listing, target) != kNoIndex;
}

}  // namespace

void mark_uncalled_functions(Listing& listing, const std::vector<Region>& regions) {
  const Register link = listing.architecture.link_register;
  for (const Region& region : regions) {
    for (Index index = region.begin; index < region.end; ++index) {
      const Slot& slot = listing[index];
      if (slot.flow == Flow::kJump && slot.target != kNoIndex) {
        if (!region_of(regions, slot.target).described && is_tail_call(listing, region, index)) {
          listing[slot.target].marks |= kCalled;
        }
      } else if (isa::is_call(slot.flow) && !region.described && link != isa::kNoRegister) {
        const Index after = listing.skip_padding(listing.next(index));
        if (region.holds(after) && saves_return_address(listing, after) &&
            listing.decode(index).destination == link && listing.looks_clean(index)) {
          listing[after].marks |= kCalled;
        }
      }
    }
  }
}

}  // namespace rewritelab::rewriters
