// Turns down whole files that relocation would break.
#pragma once

#include "isa/elf.h"

namespace rewritelab::rewriters {

// Throws Refusal with the reason.
void admit(const isa::Elf& elf);

}  // namespace rewritelab::rewriters
