// Keeps the process's `space` for a plugin of the hook. It is read-only except while code is
// mapped. SPDX-License-Identifier: MIT
#pragma once

#include <sys/syscall.h>

#include "rewriters/call_policy/guest/space.h"
#include "rewriters/syscall_hook/support/support.h"

// Seals the plugin, so it is the last step of its start.
void start_watching(void);

static inline const struct policy* the_policy(void) { return rewritelab_services.attachment; }
extern const struct space* watched_space;

void find_loader(void);
// At every call. The loader is mapped after the plugin has started, and makes the first.
static inline void keep_watching(void) {
  if (__builtin_expect(watched_space->lacks_loader, 0)) find_loader();
}

// Whether the call is none of the program's, or need not reach the kernel. Code that jumps into the
// vDSO's stand-in with some other number gets nothing by it.
static inline int is_exempt(const struct rewritelab_call* call) {
  if ((call->flags & REWRITELAB_FROM_VDSO) == 0)
    return (call->flags & REWRITELAB_FROM_DEFENSE) != 0;
#ifdef SYS_time
  if (call->number == SYS_time) return 1;
#endif
  return call->number == SYS_clock_gettime || call->number == SYS_clock_getres ||
         call->number == SYS_gettimeofday || call->number == SYS_getcpu;
}

long perform_mapping_of_code(struct rewritelab_call* call);

static inline long perform_and_watch(struct rewritelab_call* call) {
  enum { EXECUTABLE = 4 };
  const long number = call->number;
  if (__builtin_expect(
          (call->arguments[2] & EXECUTABLE) != 0 &&
              (number == SYS_mmap || number == SYS_mprotect || number == SYS_pkey_mprotect),
          0)) {
    return perform_mapping_of_code(call);
  }
  return rewritelab_services.perform(call);
}
