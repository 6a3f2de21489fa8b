// Runs a plugin that was written for svc-hook. It starts as one for zpoline does, but its hook
// takes the call's number after the arguments, and then the address that the call returns to.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/foreign/forwarding.h"

typedef long hook(long a, long b, long c, long d, long e, long f, long number, long returns_to);

int __hook_init(long unused, void* slot);

static long real(long a, long b, long c, long d, long e, long f, long number, long returns_to) {
  return rewritelab_forward(number, a, b, c, d, e, f);
}

static hook* volatile slot = real;

void rewritelab_on_start(int argc, char** argv, char** environment) {
  if (__hook_init(0, (void*)&slot) != 0) rewritelab_fail("the plugin's __hook_init failed");
}

long rewritelab_consult(const struct rewritelab_call* call) {
  const long* given = call->arguments;
  return slot(given[0], given[1], given[2], given[3], given[4], given[5], call->number,
              (long)call->site + SYSTEM_CALL_SIZE);
}
