#include "isa/frame_slot.h"

#include <elf.h>

namespace rewritelab::isa {

namespace x86_64 {
const FrameSlot& frame_slot();
}
namespace aarch64 {
const FrameSlot& frame_slot();
}
namespace riscv64 {
const FrameSlot& frame_slot();
}

const FrameSlot& frame_slot_of(const Architecture& architecture) {
  if (architecture.elf_machine == EM_X86_64) return x86_64::frame_slot();
  return architecture.elf_machine == EM_AARCH64 ? aarch64::frame_slot() : riscv64::frame_slot();
}

}  // namespace rewritelab::isa
