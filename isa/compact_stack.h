// The inserted code of the traditional shadow stack. Each ISA's folder has one CompactStack.
#pragma once

#include <optional>

#include "isa/assembler.h"
#include "isa/compact_layout.h"

namespace rewritelab::isa {

struct CompactStep {
  uint32_t operation = 0;  // of compact_layout.h
  uint32_t tag = 0;
  Temporaries free = 0;
  bool is_called = false;  // nothing below the stack pointer is in use
  Instruction exit;

  bool has(uint32_t any) const { return (operation & any) != 0; }
  bool pushes() const { return !has(COMPACT_POPS | COMPACT_CHECKS | COMPACT_RESTORES); }
  bool uses_address() const { return has(COMPACT_CHECKS | COMPACT_RESTORES); }
  uint32_t request(bool spilled) const {
    return (operation | (spilled ? COMPACT_SPILLED : 0)) << COMPACT_TAG_BITS | tag;
  }
  // Which of the stubs in compact_stack.S does it.
  uint32_t stub(bool spilled) const {
    return operation % COMPACT_SPILLED + (spilled ? COMPACT_SPILLED : 0);
  }
};

struct CompactRuntime {
  uint64_t thunk, slow_path;
  std::function<uint64_t(uint32_t)> stub;
};

// Added to a noted stack depth: a signal takes the code up to the next note back to this one.
constexpr int32_t kRestarts = 1;

class CompactStack {
 public:
  virtual ~CompactStack() = default;

  // Needs the stack pointer that the function was entered with, and preserves what Hooks do.
  virtual void emit(const CompactStep& step, const CompactRuntime& runtime,
                    Assembler& out) const = 0;
  // Whether the thread's stack is another one after this instruction.
  virtual bool changes_thread(ByteView /*instruction*/) const { return false; }
  // Where it is a system call of its own.
  virtual std::optional<int> vfork() const { return {}; }
};

const CompactStack& compact_stack_of(uint16_t elf_machine);

namespace x86_64 {
const CompactStack& compact_stack();
}
namespace aarch64 {
const CompactStack& compact_stack();
}
namespace riscv64 {
const CompactStack& compact_stack();
}

}  // namespace rewritelab::isa
