// Linux's system calls on aarch64, including those that we do not serve.
#pragma once

#include "isa/generic_syscall_numbers.h"

namespace rewritelab::isa::aarch64 {

inline constexpr auto kCallNumbers = generic_calls_and({{38, "renameat"}});

}  // namespace rewritelab::isa::aarch64
