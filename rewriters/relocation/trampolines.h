// Turns the original code into trampolines: a jump at every pin, and traps in between.
#pragma once

#include "isa/elf_writer.h"
#include "rewriters/relocation/mover.h"

namespace rewritelab::rewriters {

// Makes `plan` concede for the pins at which not even the shortest jump fits. That needs no code,
// so it saves most of the rounds that would end in `write_trampolines`.
void check_room(Plan& plan);

// A pin with too little room makes `plan` concede, and the file is then of no use.
void write_trampolines(Plan& plan, Mover& mover, isa::ElfWriter& file);

}  // namespace rewritelab::rewriters
