// Finds which of the original code can be made execute-only: all that nothing may want to read.
#pragma once

#include "rewriters/analysis/module.h"

namespace rewritelab::rewriters {

struct CodePages {
  std::vector<Range> pure;      // the guest protects the whole pages in these
  std::vector<Range> readable;  // what that leaves, if pages are as large as they can be
  uint64_t code_bytes = 0;
  uint64_t readable_code_bytes = 0;  // with the smallest pages
};

CodePages find_code_pages(const Module& module, const std::vector<bool>& moves, bool is_dynamic);

}  // namespace rewritelab::rewriters
