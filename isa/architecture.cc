#include "isa/architecture.h"

#include "isa/aarch64/architecture.h"
#include "isa/compact_stack.h"
#include "isa/errors.h"
#include "isa/riscv64/architecture.h"
#include "isa/x86_64/architecture.h"

namespace rewritelab::isa {

namespace {

std::span<const Architecture> architectures() {
  static const std::array all{x86_64::describe(), aarch64::describe(), riscv64::describe()};
  return all;
}

}  // namespace

const Architecture& architecture_of(uint16_t elf_machine) {
  for (const Architecture& architecture : architectures()) {
    if (architecture.elf_machine == elf_machine) return architecture;
  }
  throw BadInput("built for an unknown ISA (ELF machine " + std::to_string(elf_machine) + ")");
}

const CompactStack& compact_stack_of(uint16_t elf_machine) {
  static const std::array all{&x86_64::compact_stack(), &aarch64::compact_stack(),
                              &riscv64::compact_stack()};
  return *all[&architecture_of(elf_machine) - architectures().data()];
}

const DataFlow& data_flow_of(uint16_t elf_machine) {
  static const std::array all{&x86_64::data_flow(), &aarch64::data_flow(), &riscv64::data_flow()};
  return *all[&architecture_of(elf_machine) - architectures().data()];
}

}  // namespace rewritelab::isa
