#include "isa/architecture.h"

#include "isa/aarch64/architecture.h"
#include "isa/errors.h"
#include "isa/riscv64/architecture.h"
#include "isa/x86_64/architecture.h"

namespace rewritelab::isa {

const Architecture& architecture_of(uint16_t elf_machine) {
  static const std::array all{x86_64::describe(), aarch64::describe(), riscv64::describe()};
  for (const Architecture& architecture : all) {
    if (architecture.elf_machine == elf_machine) return architecture;
  }
  throw BadInput("built for an unknown ISA (ELF machine " + std::to_string(elf_machine) + ")");
}

}  // namespace rewritelab::isa
