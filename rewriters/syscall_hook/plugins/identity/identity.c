// The plugin that changes nothing.
// SPDX-License-Identifier: MIT
#include <rewritelab_plugin.h>

long rewritelab_on_call(struct rewritelab_call* call) { return rewritelab_perform(call); }
