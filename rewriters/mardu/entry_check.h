// Lets an indirect call reach only a function, and an indirect jump also its own labels and the
// frames that are live. Without it, every trampoline is a gadget at a known address.
#pragma once

#include "rewriters/randomization/tables.h"

namespace rewritelab::rewriters {

std::unique_ptr<Pass> make_entry_check(const PassContext& context);

void add_entry_tables(const Plan& plan, const Frames& frames, LayoutTables& tables);

}  // namespace rewritelab::rewriters
