// The program's last words. One of its own threads says them, so that they go to the stderr that it
// has at that moment, and so that a full pipe holds up no other process.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/monitor/tracing.h"
#include "rewriters/runtime/line.h"

struct verdict last_words;
__attribute__((aligned(16))) uintptr_t last_stack[1024];

void give_up(const char* reason, const char* detail) {
  struct line line;
  start_line(&line, "rewritelab cannot run this program: bastion:monitor=ptrace: ");
  add_text(&line, reason);
  add_text(&line, detail);
  write_line(&line);
  leave(CANNOT_LOAD);
}

ANY_STACK_ALIGNMENT void stop_for_verdict(void) {
  struct line line;
  start_line(&line, "rewritelab: CHECK: ");
  add_text(&line, last_words.line);
  write_line(&line);
  raise_abort();
}

ANY_STACK_ALIGNMENT void stop_for_failure(void) { give_up(last_words.line, ""); }

ANY_STACK_ALIGNMENT void stop_for_blindness(void) {
  give_up("it has closed its memory to the monitor; rewrite it with monitor=inline", "");
}

int is_needed_to_stop(long number) {
  return number == SYS_write || number == SYS_rt_sigaction || number == SYS_rt_sigprocmask ||
         number == SYS_getpid || number == SYS_gettid || number == SYS_tgkill ||
         number == SYS_exit_group;
}
