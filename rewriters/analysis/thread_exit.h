// Recognizes the end of a thread that unmaps its own stack.
#pragma once

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// Whether this system call is munmap and the next is exit, in assembly that needs no stack between.
inline bool frees_own_stack(const Listing& listing, Index index) {
  const auto number_at = [&](Index call) {
    return listing.constant_before(call, listing.architecture.syscall_number);
  };
  const auto& numbers = listing.architecture.syscalls;
  if (number_at(index) != numbers.munmap) return false;
  Index next = listing.next(index);
  while (next != kNoIndex && listing[next].flow == Flow::kNext) next = listing.next(next);
  return next != kNoIndex && listing[next].flow == Flow::kSyscall &&
         number_at(next) == numbers.exit;
}

}  // namespace rewritelab::rewriters
