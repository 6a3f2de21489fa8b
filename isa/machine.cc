// The list of machines. The build writes isas.inc, with one line for each ISA.
#include "isa/machine.h"

namespace rewritelab::isa {

#define ISA(name)           \
  namespace name {          \
  const Machine& machine(); \
  }
#include "isas.inc"
#undef ISA

std::span<const Machine* const> machines() {
  static const Machine* const all[] = {
#define ISA(name) &name::machine(),
#include "isas.inc"
#undef ISA
  };
  return all;
}

const Machine* find_machine(uint16_t elf_machine) {
  for (const Machine* machine : machines()) {
    if (machine->elf_machine == elf_machine) return machine;
  }
  return nullptr;
}

}  // namespace rewritelab::isa
