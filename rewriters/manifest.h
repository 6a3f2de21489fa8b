// The record that a rewritten file carries of itself, in the section .rewritelab.
//
//   u32 format, u32 count
//   count × { u64 address, u64 moved address, u32 size, u32 moved size, u32 reason }
//   the defense, then the reasons, each ended by a zero byte
//
// A reason of 0 means protected, and n the n-th reason.
#pragma once

#include <string_view>

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

inline constexpr char kManifestSection[] = ".rewritelab";

struct ManifestEntry {
  Range original, moved;
  std::string_view reason;
};

Bytes encode_manifest(std::string_view defense, const std::vector<ManifestEntry>& entries);

}  // namespace rewritelab::rewriters
