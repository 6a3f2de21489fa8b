// The plugin for the guests here: it answers the calls of asking.h, and hooks some functions.
#include <rewritelab_plugin.h>
#include <sys/syscall.h>

#include "asking.h"

typedef long function(long);

static volatile long state;

long rewritelab_on_call(struct rewritelab_call* call) {
  for (int i = 0; call->number == DAWDLE && i < 3000; ++i) state = i;
  if (call->number == ASK || call->number == DAWDLE) return call->arguments[0] + 1;
  if (call->number == SYS_clock_gettime && call->arguments[0] == MARKED_CLOCK) {
    *(long*)call->arguments[1] = call->flags;
    return 0;
  }
  return rewritelab_perform(call);
}

uint64_t rewritelab_on_counter(uint64_t real) { return real == 0 ? 0 : MARKED_COUNTER; }

#define EACH_FUNCTION(DO) \
  DO(starts_plainly)      \
  DO(starts_with_branch)  \
  DO(starts_with_address) DO(starts_with_loop) DO(starts_with_jump) DO(is_picked)
#define DEFINE(name)     \
  static function* name; \
  static long instead_of_##name(long value) { return name(value) + 1000; }
EACH_FUNCTION(DEFINE)

static long (*real_atol)(const char*);
static long instead_of_atol(const char* text) { return real_atol(text) + 1000; }

void rewritelab_on_start(int argc, char** argv, char** environment) {
  if (rewritelab_option("functions") == NULL) return;
#define HOOK(name) rewritelab_hook_function(NULL, #name, instead_of_##name, (void**)&(name));
  EACH_FUNCTION(HOOK)
  rewritelab_hook_function(rewritelab_option("functions"), "atol", instead_of_atol,
                           (void**)&real_atol);
}
