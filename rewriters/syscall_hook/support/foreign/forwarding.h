// What the adapters for other hooks' plugins share. Each defines rewritelab_on_start, which starts
// the plugin in its own way, and rewritelab_consult.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/syscall_hook/support/libc/libc_support.h"

#pragma GCC visibility push(hidden)
// Hands a call to the plugin.
long rewritelab_consult(const struct rewritelab_call* call);
// The program's call as it came, or null if the plugin is not being consulted.
const struct rewritelab_call* rewritelab_consulted(void);
// What the plugin knows as the real system call.
long rewritelab_forward(long number, long a, long b, long c, long d, long e, long f);
#pragma GCC visibility pop
