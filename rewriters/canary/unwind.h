// Unwind records for frames that have the canary's block above them.
#pragma once

#include <optional>

#include "rewriters/analysis/module.h"

namespace rewritelab::rewriters::canary {

// A copy of `record` that is to lie at `address`, in which the block is there from the code at
// `from` on. Nothing if some rule cannot be corrected.
std::optional<Bytes> corrected_record(const Listing& listing, const UnwindRecord& record,
                                      uint64_t from, uint64_t address);

// The bytes in which a record gives the size of its code.
Range size_field(const isa::Elf& elf, const UnwindRecord& record);

std::vector<CallSite> call_sites(const isa::Elf& elf, const UnwindRecord& record);

}  // namespace rewritelab::rewriters::canary
