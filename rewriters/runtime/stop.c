// Ends the program with one line on stderr.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/line.h"
#include "rewriters/runtime/runtime.h"

void stop(const char* detail, uintptr_t address) {
  block_signals();
  report_crash();
  struct line line;
  start_line(&line, "rewritelab: CHECK: ");
  add_text(&line, detail);
  add_text(&line, " (at image+0x");
  add_hex(&line, offset_in_image(find_origin(to_template(address)).address));
  add_text(&line, ")");
  write_line(&line);
  raise_abort();
}

void fail(const char* reason) {
  struct line line;
  start_line(&line, "rewritelab cannot start this program: ");
  add_text(&line, reason);
  write_line(&line);
  leave(CANNOT_LOAD);
}
