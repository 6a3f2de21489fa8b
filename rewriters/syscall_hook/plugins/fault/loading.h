// Tells the calls with which the dynamic loader starts a program from all later ones.
// SPDX-License-Identifier: MIT
#pragma once

#include <rewritelab_plugin.h>
#include <stdbool.h>

// Without this, no call counts as loading.
void watch_loading(char** environment);
bool is_loading(const struct rewritelab_call* call);
