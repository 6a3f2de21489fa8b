#include "isa/spills.h"

#include <elf.h>

namespace rewritelab::isa {

namespace x86_64 {
extern const Spilling kSpilling;
}
namespace aarch64 {
extern const Spilling kSpilling;
}
namespace riscv64 {
extern const Spilling kSpilling;
}

const Spilling& spilling_of(const Architecture& architecture) {
  switch (architecture.elf_machine) {
    case EM_X86_64: return x86_64::kSpilling;
    case EM_AARCH64: return aarch64::kSpilling;
    default: return riscv64::kSpilling;
  }
}

}  // namespace rewritelab::isa
