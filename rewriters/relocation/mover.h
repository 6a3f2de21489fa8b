// Writes the moved functions, with the passes' code in them.
#pragma once

#include <unordered_map>

#include "rewriters/relocation/address_map.h"
#include "rewriters/relocation/plan.h"

namespace rewritelab::rewriters {

class Mover {
 public:
  Mover(const Plan& plan, const Passes& passes, const Frames& frames);

  // Adds code that starts the passes' runtimes and goes on at `next`. Call it before `assemble`.
  isa::Label add_starter(uint64_t next);
  Bytes assemble(uint64_t base);

  // These work after `assemble`.
  uint64_t address_of(isa::Label label) const { return out_.address_of(label); }
  Range moved_range(const Function& function) const;
  // Where a pin leads, and how a jump may get there.
  std::pair<isa::Link, uint64_t> arrival(Index pin) const;
  AddressMap& address_map() { return map_; }
  Bytes finish_address_map() { return map_.finish(out_); }

 private:
  // The ways into a slot from outside its function.
  struct Door {
    isa::Label entering;  // through the entry hooks
    isa::Label plain;
    Register scratch;
  };

  void make_doors();

  void emit_function(const Function& function);
  void emit_slot(const Function& function, Index index);
  void emit_door(Index index, bool entering);
  void emit_side_doors(const Function& function);
  void emit_hooks(Index index, isa::Label after);
  isa::Label detour(Index branch, isa::Label after, isa::Target target);
  void emit_continuation(const Function& function, Index index);
  void note_inserted(uint64_t original);

  isa::Label body(Index index);
  isa::Target target_of(const Function& from, Index index, uint64_t address, bool entering);
  bool needs_pad(const Door& door) const;

  const Plan& plan_;
  const Passes& passes_;
  const Frames& frames_;
  const Listing& listing_;
  const isa::Encoder& encoder_;
  isa::Assembler out_;
  AddressMap map_;
  bool copying_ = false;  // the last note in the map covers the next instruction too

  std::vector<isa::Label> bodies_;  // by slot, where something refers to it
  std::unordered_map<Index, Door> doors_;
  std::vector<std::pair<uint64_t, isa::Assembler::Aside>> asides_;  // by original address
  std::vector<std::pair<isa::Label, isa::Label>> extents_;          // by function
};

}  // namespace rewritelab::rewriters
