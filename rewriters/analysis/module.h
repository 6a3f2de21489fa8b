// A program or library, analyzed into functions.
#pragma once

#include "rewriters/analysis/listing.h"
#include "rewriters/analysis/unwind.h"

namespace rewritelab::rewriters {

struct Function {
  Index begin = 0, end = 0;
  bool described = false;  // by an unwind record or a symbol
  bool fragment = false;   // a cold part of some other function
  bool jumps_indirectly = false;
  bool open = false;  // an indirect jump may land on any of its instructions
  std::vector<Index> table_targets;
  std::string_view obstacle;  // why it cannot move; empty if it can

  bool holds(Index index) const { return index >= begin && index < end; }
};

// A way into known code from bytes that are not known to be code, but may be.
struct StrayEdge {
  Index target;
  bool from_entry;  // those bytes may be a function of their own
};

class Module {
 public:
  // Throws Refusal for a file that cannot be rewritten soundly at all.
  explicit Module(const isa::Elf& elf);

  // Null for padding between functions.
  const Function* function_of(Index index) const;
  size_t number_of(const Function& function) const { return &function - functions.data(); }
  // Whether a call may arrive here, as opposed to a jump within the function.
  bool may_be_entry(Index index) const;

  UnwindTables unwind;
  Listing listing;
  std::vector<Function> functions;
  std::vector<StrayEdge> stray_edges;

 private:
  struct Facts;
  Module(const isa::Elf& elf, Facts facts);

  void find_obstacles();
  void find_stray_edges();
};

}  // namespace rewritelab::rewriters
