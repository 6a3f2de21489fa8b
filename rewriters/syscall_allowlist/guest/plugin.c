// Stops the program at a call that none of its reachable code can make.
// SPDX-License-Identifier: MIT
#include "rewriters/call_policy/guest/watch.h"
#include "rewriters/runtime/line.h"

void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)argv, (void)environment;
  start_watching();
}

__attribute__((noinline)) static void check(const struct rewritelab_call* call) {
  const struct policy* policy = the_policy();
  if (is_exempt(call)) return;
  uintptr_t registers[4];
  rewritelab_services.frame_of(call, registers);
  if (is_callable(policy, watched_space, call->number, registers[0])) return;
  struct line line;
  start_line(&line, "syscall-allowlist: ");
  add_text(&line, name_of_call(policy, call->number));
  if (*name_of_call(policy, call->number) == 0) {
    add_text(&line, "call 0x");
    add_hex(&line, call->number);
  }
  add_text(&line, ": no reachable code makes this call");
  line.text[line.size] = 0;
  rewritelab_stop(line.text);
}

long rewritelab_on_call(struct rewritelab_call* call) {
  keep_watching();
  if (!holds_call(&the_policy()->allowed, call->number)) check(call);
  return perform_and_watch(call);
}
