// Runs a plugin that was written for zpoline.
//
// Its __hook_init gets a slot that holds the real system call, and puts its hook there. The first
// releases had no slot, and called a function named __hook_fn.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/foreign/forwarding.h"

typedef long hook(long number, long a, long b, long c, long d, long e, long f);

int __hook_init(long unused, void* slot);
__attribute__((weak)) hook __hook_fn;

static hook* volatile slot = rewritelab_forward;

void rewritelab_on_start(int argc, char** argv, char** environment) {
  if (__hook_init(0, (void*)&slot) != 0) rewritelab_fail("the plugin's __hook_init failed");
  if (slot == rewritelab_forward && __hook_fn != NULL) slot = __hook_fn;
}

long rewritelab_consult(const struct rewritelab_call* call) {
  const long* given = call->arguments;
  return slot(call->number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
