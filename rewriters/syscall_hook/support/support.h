// What the sources that are linked into every plugin share.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/syscall_hook/abi.h"

// The entry point sets it first of all.
extern struct hook_services rewritelab_services;

plugin_entry rewritelab_entry;

// With a C library, flushes its streams.
__attribute__((weak, visibility("hidden"))) void rewritelab_before_stopping(void);

#pragma weak rewritelab_on_start
#pragma weak rewritelab_on_child
#pragma weak rewritelab_on_signal
#pragma weak rewritelab_on_counter
#pragma weak rewritelab_on_unhooked
#pragma weak rewritelab_on_death
