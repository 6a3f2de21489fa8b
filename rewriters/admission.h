// Turns down whole files that relocation would break.
#pragma once

#include "isa/elf.h"

namespace rewritelab::rewriters {

// Throws Refusal with the reason.
void admit(const isa::Elf& elf);
// The same for a defense that moves the image only as a whole.
void admit_whole(const isa::Elf& elf);

bool is_go(const isa::Elf& elf);

}  // namespace rewritelab::rewriters
