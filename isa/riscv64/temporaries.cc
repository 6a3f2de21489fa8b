// Which of t5 and t6 a riscv64 instruction needs and replaces. The decoder knows every register.
#include "isa/riscv64/architecture.h"

namespace rewritelab::isa::riscv64 {

void find_temporaries(Instruction& out) {
  out.needs = out.reads >> kT5;
  out.replaces = out.writes >> kT5;
}

}  // namespace rewritelab::isa::riscv64
