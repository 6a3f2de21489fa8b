// Opening a path under the rules of openat2, by which a guest confines its own lookups.
#pragma once

#include "emu/files/paths.h"

namespace rewritelab::emu {

// The kernel's RESOLVE_* flags.
enum PathRule : uint8_t {
  kOneDevice = 1,
  kNoProcLinks = 2,
  kNoLinks = 4,
  kBeneathStart = 8,
  kStartIsRoot = 16,
  kCachedOnly = 32,
};

FilePointer open_path(Volume& volume, const Path& path, int flags, uint32_t mode, unsigned rules);

}  // namespace rewritelab::emu
