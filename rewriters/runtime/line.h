// One line on stderr, and the two ways in which guest code ends a program.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/runtime/linux.h"

enum { STDERR = 2, CANNOT_LOAD = 127 };

struct line {
  size_t size;
  char text[500];
};

static inline void add_text(struct line* line, const char* text) {
  while (*text != 0 && line->size < sizeof line->text - 1) line->text[line->size++] = *text++;
}

static inline void start_line(struct line* line, const char* text) {
  line->size = 0;
  add_text(line, text);
}

static inline void add_hex(struct line* line, uint64_t value) {
  if (value >= 16) add_hex(line, value / 16);
  const char digit[] = {"0123456789abcdef"[value % 16], 0};
  add_text(line, digit);
}

static inline void write_line(struct line* line) {
  line->text[line->size++] = '\n';
  system_call(SYSCALL_WRITE, STDERR, (long)line->text, (long)line->size, 0, 0, 0);
}

__attribute__((noreturn)) static inline void leave(int status) {
  for (;;) system_call(SYSCALL_EXIT_GROUP, status, 0, 0, 0, 0, 0);
}

// Whatever the program's handlers.
__attribute__((noreturn)) static inline void raise_abort(void) {
  static const struct signal_action by_default;
  system_call(SYSCALL_RT_SIGACTION, SIGNAL_ABORT, (long)&by_default, 0, 8, 0, 0);
  system_call(SYSCALL_TGKILL, process_id(), thread_id(), SIGNAL_ABORT, 0, 0, 0);
  set_signal_mask(~signal_bit(SIGNAL_ABORT));
  leave(128 + SIGNAL_ABORT);  // a container's first process ignores its own signals
}
