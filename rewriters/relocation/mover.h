// Writes the moved functions, with the passes' code in them.
#pragma once

#include <map>
#include <unordered_map>

#include "rewriters/relocation/address_map.h"
#include "rewriters/relocation/plan.h"

namespace rewritelab::rewriters {

// An isa::Assembler::Remark once it has an address. It covers the code up to the next one.
struct Explanation {
  uint64_t address;
  isa::Assembler::Role role;
  uint64_t original;
  const char* text;
};

class Mover {
 public:
  Mover(const Plan& plan, const Passes& passes, const Frames& frames);

  void keep_explanations() { out_.keep_remarks(); }

  // The code has a starter, which starts the passes' runtimes and goes on at `next`.
  Bytes assemble(uint64_t base, uint64_t next);

  // These work after `assemble`.
  uint64_t starter() const { return out_.address_of(starter_); }
  // What follows the bodies stays where it is.
  Range bodies() const { return {out_.address_of(bodies_begin_), out_.address_of(bodies_end_)}; }
  // Where each unit starts, from the first that moves; and where the last ends.
  std::vector<uint64_t> unit_bounds() const;
  Range moved_range(const Function& function) const;
  // Where a pin leads, and how a jump may get there.
  struct Arrival {
    isa::Link link;
    uint64_t address;
    isa::Unit unit;
  };
  Arrival arrival(Index pin) const;
  std::vector<Explanation> explanations() const;
  std::vector<isa::Fixup>& fixups() { return fixups_; }
  AddressMap& address_map() { return map_; }
  Bytes finish_address_map() { return map_.finish(out_); }

 private:
  // The ways into a slot from outside its function.
  struct Door {
    isa::Label entering;  // through the entry hooks
    isa::Label plain;
    Register scratch;
  };

  struct Aside {
    uint64_t original;
    std::function<void(isa::Assembler&)> emit;
    int32_t depth = 0;
    const char* purpose = "";
  };

  void make_doors();
  void emit_starter(uint64_t next);
  void emit_asides(std::vector<Aside>& asides);
  void emit_hops();
  void emit_syscall(Index index);
  void send_to_stub(Index index);
  void bind_padded(isa::Label label);

  void emit_function(const Function& function);
  void emit_slot(const Function& function, Index index);
  void emit_door(Index index, bool entering);
  void emit_side_doors(const Function& function);
  void emit_hooks(Index index, isa::Label after);
  void keep_asides(Index index);
  isa::Label detour(Index branch, isa::Label after, isa::Target target);
  void emit_continuation(const Function& function, Index index);
  void note_inserted(uint64_t original, const char* purpose = "");
  void set_depth(int32_t depth);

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
  std::map<Index, isa::Label> hops_;  // stationary jumps, for pins that the program can read
  std::vector<Aside> asides_, stubs_;
  std::vector<isa::Label> units_;
  isa::Label starter_{}, bodies_begin_{}, bodies_end_{};
  std::vector<isa::Fixup> fixups_;
  std::vector<std::pair<isa::Label, isa::Label>> extents_;  // by function
};

}  // namespace rewritelab::rewriters
