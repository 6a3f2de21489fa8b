// A system call that tells of the CPU by keys and values. Only one ISA has one, and defines this.
#pragma once

#include <cstdint>
#include <optional>

namespace rewritelab::isa {

struct FeatureQuery {
  const char* call;
  std::optional<uint64_t> (*value_of)(int64_t key);  // nothing for an unknown key
};

FeatureQuery feature_query();

}  // namespace rewritelab::isa
