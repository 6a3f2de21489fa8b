// Turns the "real system call" of another hook's plugin into `perform`.
//
// Such a plugin uses that one function for the program's call and for its own, as for a log, and
// knows nothing of restarts. So once the program's call is made, a signal that is waiting must not
// cancel the plugin's.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/foreign/forwarding.h"
//
#include <stdarg.h>

struct consultation {
  struct rewritelab_call asked;
  bool made;
};

static _Thread_local struct consultation* current;

long rewritelab_on_call(struct rewritelab_call* call) {
  // The plugin could not tell these from the program's.
  if (call->flags & REWRITELAB_FROM_DEFENSE) return rewritelab_perform(call);
  struct consultation consultation = {*call, false};
  struct consultation* outer = current;
  current = &consultation;
  const long result = rewritelab_consult(&consultation.asked);
  current = outer;
  return result;
}

const struct rewritelab_call* rewritelab_consulted(void) {
  const struct thread* thread = rewritelab_thread;
  return thread != NULL && thread->visit->call != NULL ? &current->asked : NULL;
}

static bool is_the_programs(long number, long first) {
  const struct rewritelab_call* asked = rewritelab_consulted();
  return asked != NULL && asked->number == number && asked->arguments[0] == first;
}

long rewritelab_forward(long number, long a, long b, long c, long d, long e, long f) {
  const struct rewritelab_call* asked = rewritelab_consulted();
  if (asked == NULL) return rewritelab_syscall(number, a, b, c, d, e, f);
  struct rewritelab_call* call = rewritelab_thread->visit->call;
  const unsigned lost = number == asked->number ? 0 : REWRITELAB_FROM_VDSO;
  *call = (struct rewritelab_call){number, {a, b, c, d, e, f}, asked->site, asked->flags & ~lost};
  const long result = rewritelab_perform(call);
  if (is_the_programs(number, a)) {
    current->made = true;
  } else if (result == REWRITELAB_RESTART && current->made) {
    return rewritelab_syscall(number, a, b, c, d, e, f);
  }
  return result;
}

// Some pass the program's call on through their C library. This stands in for musl's.
long(syscall)(long number, ...) {
  long given[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; ++i) given[i] = va_arg(list, long);
  va_end(list);
  const bool forwards = is_the_programs(number, given[0]);
  return __syscall_ret((forwards ? rewritelab_forward : rewritelab_syscall)(
      number, given[0], given[1], given[2], given[3], given[4], given[5]));
}
