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

// A defense that moves or hides code adds this, as a section of its own.
inline constexpr char kLayoutSection[] = ".rewritelab.layout";
struct LayoutFacts {
  uint32_t format = 1;
  uint32_t code_bytes = 0, readable_code_bytes = 0;  // of the original code; 0 if none is hidden
  float entropy = 0;                                 // in bits
};

struct ManifestEntry {
  Range original, moved;
  std::string_view reason;
};

Bytes encode_manifest(std::string_view defense, const std::vector<ManifestEntry>& entries);

}  // namespace rewritelab::rewriters
