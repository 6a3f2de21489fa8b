// Which parts of the host a guest may use: a tree of the allowed paths and all that leads to them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace rewritelab::emu {

// In a `passage` only the names that lead to an allowed path exist.
enum class Permit : uint8_t { passage, read, write };

struct Grant {
  // Allows an absolute host path, and shows the links on the way to it. Gives the path without
  // links, or nothing if it does not exist.
  std::string allow(const std::string& path, Permit wanted);
  const Grant* find(const std::string& name) const;

  Permit permit = Permit::passage;
  bool hides_sysroot = false;
  std::map<std::string, Grant> children;
};

}  // namespace rewritelab::emu
