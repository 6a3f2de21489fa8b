// Linux's names for error numbers and signals. glibc has them only since 2.32, and the wheel is
// built for 2.28.
#pragma once

namespace rewritelab::emu {

// Both are null for a number that has none. A signal's is without its SIG.
const char* error_name(int number);
const char* signal_abbreviation(int number);

}  // namespace rewritelab::emu
