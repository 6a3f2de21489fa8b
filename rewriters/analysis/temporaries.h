// Finds where inserted code may use an ISA's temporaries without saving them.
//
// Within a module nothing is assumed: compilers keep values in them across calls to functions that
// they can see, and assembly passes arguments and results in them. The calling convention is taken
// at its word only between modules.
#pragma once

#include "rewriters/analysis/module.h"

namespace rewritelab::rewriters {

class FreeTemporaries {
 public:
  explicit FreeTemporaries(const Module& module);

  // Exact enough at entries, exits and indirect branches; elsewhere it errs toward none.
  isa::Temporaries before(Index index) const;

 private:
  // Over all paths from a slot.
  struct Future {
    isa::Temporaries read : 3;      // before they are replaced
    isa::Temporaries returned : 3;  // left as they are until the function returns
    bool operator==(const Future&) const = default;
  };
  struct Summary {
    isa::Temporaries at_cases = 0;      // read where its indirect jumps may lead
    isa::Temporaries after_return = 0;  // read by some caller
    isa::Temporaries changed = 0;       // by it or its callees, on some path
    isa::Temporaries written = 0;       // by itself
  };

  Future future_of(Index index) const { return index == kNoIndex ? Future{} : futures_[index]; }
  Future step(Index index) const;
  bool leaves_module(Index index) const;
  bool is_switch(const Function& function, Index index) const;
  void summarize(const Function& function);
  void follow_calls();

  const Module& module_;
  const Listing& listing_;
  std::vector<Future> futures_;
  std::vector<Summary> summaries_;  // by function, and one more for all indirect callees
  isa::Temporaries indirect_arguments_ = 0;
};

}  // namespace rewritelab::rewriters
