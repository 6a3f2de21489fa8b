// Linux's system calls on riscv64, including those that we do not serve.
#pragma once

#include "isa/generic_syscall_numbers.h"

namespace rewritelab::isa::riscv64 {

inline constexpr auto kCallNumbers =
    generic_calls_and({{258, "riscv_hwprobe"}, {259, "riscv_flush_icache"}});

}  // namespace rewritelab::isa::riscv64
