// Says which original instruction each byte of new code stands for, so that signal handlers see
// the program counter that they would have seen. runtime/module.h gives the layout.
#pragma once

#include <deque>

#include "isa/assembler.h"
#include "rewriters/runtime/module.h"

namespace rewritelab::rewriters {

class AddressMap {
 public:
  explicit AddressMap(uint64_t image_base) : image_base_(image_base) {}

  // From here on, until the next note.
  void note(isa::Assembler& out, map_kind kind, uint64_t original);
  // Adds this to the stack depth of all later notes.
  void set_depth(isa::Assembler& out, int32_t depth);
  int32_t depth() const { return depth_; }
  // A jump of several instructions, or away from home, that was put among the original code.
  void note_jump(uint64_t address, size_t size, uint64_t original);

  // Call it after the assembler has finished.
  Bytes finish(const isa::Assembler& out);

 private:
  uint64_t image_base_;
  int32_t depth_ = 0;
  std::deque<map_entry> notes_;  // with a label in place of each address
  std::vector<map_entry> jumps_;
};

}  // namespace rewritelab::rewriters
