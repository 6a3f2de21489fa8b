// How the emulator and emu/unicorn_engine.py talk: each writes a file of records for the other.
// A record is a 64-bit count of fields, then for each its 64-bit size and its bytes. The first
// field says what the record is, and numbers are decimal text.
#pragma once

#include <string_view>

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

Options read_options(int descriptor);
// Allocates nothing, so that it can report a crash.
void write_record(int descriptor, std::initializer_list<std::string_view> fields);
// Ends all the processes that are left, and writes all that is known of the run.
void write_results(int descriptor, Kernel& kernel);

}  // namespace rewritelab::emu
