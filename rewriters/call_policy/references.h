// What a file's relocations, symbols and data say about pointers to code.
#pragma once

#include <unordered_map>

#include "rewriters/analysis/listing.h"

namespace rewritelab::rewriters {

// An address in this file, or a name that the loader looks up.
struct Referent {
  uint64_t address = 0;
  std::string_view name;
  bool is_resolver = false;  // the pointer is what the function at the address returns
  bool only_called = false;  // a PLT's slot
};

struct Export {
  std::string_view name;
  uint64_t address;
  bool is_resolver;
};

struct References {
  explicit References(const Listing& listing);

  // The GOT. Such a pointer counts only if code that uses it does.
  std::unordered_map<uint64_t, Referent> slots;
  std::vector<Referent> in_data;
  std::vector<Export> exports;
};

}  // namespace rewritelab::rewriters
