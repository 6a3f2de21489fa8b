// docs/system-calls.md, made from the table.
#pragma once

#include <string>

namespace rewritelab::emu {

std::string manual_page();

}  // namespace rewritelab::emu
