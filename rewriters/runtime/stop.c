// Ends the program with one line on stderr.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

enum { STDERR = 2, CANNOT_LOAD = 127 };

struct line {
  size_t size;
  char text[200];
};

static void add_text(struct line* line, const char* text) {
  while (*text != 0 && line->size < sizeof line->text - 1) line->text[line->size++] = *text++;
}

static void add_hex(struct line* line, uint64_t value) {
  if (value >= 16) add_hex(line, value / 16);
  const char digit[] = {"0123456789abcdef"[value % 16], 0};
  add_text(line, digit);
}

static void write_line(struct line* line) {
  line->text[line->size++] = '\n';
  system_call(SYSCALL_WRITE, STDERR, (long)line->text, (long)line->size, 0, 0, 0);
}

__attribute__((noreturn)) static void leave(int status) {
  for (;;) system_call(SYSCALL_EXIT_GROUP, status, 0, 0, 0, 0, 0);
}

void stop(const char* detail, uintptr_t address) {
  block_signals();
  report_crash();
  struct line line;
  line.size = 0;
  add_text(&line, "rewritelab: CHECK: ");
  add_text(&line, detail);
  add_text(&line, " (at image+0x");
  add_hex(&line, offset_in_image(find_origin(to_template(address)).address));
  add_text(&line, ")");
  write_line(&line);

  static const struct signal_action by_default;
  system_call(SYSCALL_RT_SIGACTION, SIGNAL_ABORT, (long)&by_default, 0, 8, 0, 0);
  system_call(SYSCALL_TGKILL, system_call(SYSCALL_GETPID, 0, 0, 0, 0, 0, 0),
              system_call(SYSCALL_GETTID, 0, 0, 0, 0, 0, 0), SIGNAL_ABORT, 0, 0, 0);
  set_signal_mask(~signal_bit(SIGNAL_ABORT));
  leave(128 + SIGNAL_ABORT);  // a container's first process ignores its own signals
}

void fail(const char* reason) {
  struct line line;
  line.size = 0;
  add_text(&line, "rewritelab cannot start this program: ");
  add_text(&line, reason);
  write_line(&line);
  leave(CANNOT_LOAD);
}
