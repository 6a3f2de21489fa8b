// What a stack of defenses asks of the engine and of the guest runtime.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rewriters/randomization/layout.h"

namespace rewritelab::rewriters {

using Options = std::map<std::string, std::string>;

struct Layer {
  std::string defense;
  Options options;
};

// The options of `shadow-stack`.
struct ShadowForm {
  bool is_traditional = false, is_fixed = false, overwrites = false, zeroes = false;
};

struct Policy {
  // Throws BadInput for a defense that the engine does not know.
  explicit Policy(const std::vector<Layer>& layers);

  bool has(layout_flag flag) const { return (flags & flag) != 0; }

  uint32_t flags = 0;
  uint32_t period_ms = 0;
  bool relocates = false, checks_returns = false, checks_entries = false, has_canaries = false;
  ShadowForm shadow;

 private:
  void add_rerandomize(const Options& options);
  void add_mardu(const Options& options);
};

}  // namespace rewritelab::rewriters
