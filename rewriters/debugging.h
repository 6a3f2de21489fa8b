// Tells debuggers and profilers about the moved code. None of it is loaded.
//
// A direct call skips a function's old entry, so a breakpoint there alone would be missed. Each
// moved body therefore gets a second symbol of the same name, and unwind rules in .debug_frame.
#pragma once

#include "isa/elf_writer.h"
#include "rewriters/analysis/module.h"
#include "rewriters/manifest.h"

namespace rewritelab::rewriters {

// `functions` is in order of address, and `address_map` is laid out as in runtime/module.h.
void describe_moved_code(const Module& module, const std::vector<ManifestEntry>& functions,
                         ByteView address_map, const NewUnwindRecords& unwind,
                         isa::ElfWriter& file);

}  // namespace rewritelab::rewriters
