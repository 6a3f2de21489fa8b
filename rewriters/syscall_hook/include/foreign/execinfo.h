// glibc has this header and musl does not. A plugin's stack has none of the program's frames, so
// a backtrace here is always empty, as glibc's is where it cannot unwind.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdlib.h>

static inline int backtrace(void** frames, int room) { return 0; }
static inline char** backtrace_symbols(void* const* frames, int count) { return NULL; }
static inline void backtrace_symbols_fd(void* const* frames, int count, int descriptor) {}
