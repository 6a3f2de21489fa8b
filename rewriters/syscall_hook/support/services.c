// The functions of rewritelab_plugin.h that are the same with a C library and without.
// SPDX-License-Identifier: MIT
#include "guest.h"
#include "rewriters/syscall_hook/support/support.h"

__attribute__((used, retain, section(PLUGIN_SECTION))) static const uint32_t version =
    PLUGIN_VERSION;

struct hook_services rewritelab_services;

long rewritelab_syscall(long number, long a, long b, long c, long d, long e, long f) {
  return system_call(number, a, b, c, d, e, f);
}

size_t rewritelab_read(void* to, uintptr_t from, size_t size) {
  return rewritelab_services.read(to, from, size);
}

const char* rewritelab_option(const char* key) {
  for (const char* text = rewritelab_services.options; *text != 0; ++text) {
    const char* wanted = key;
    for (; *wanted != 0 && *wanted == *text; ++wanted) ++text;
    if (*wanted == 0 && *text == '=') return text + 1;
    while (*text != 0) ++text;
  }
  return NULL;
}

void rewritelab_stop(const char* detail) {
  if (rewritelab_before_stopping != NULL) rewritelab_before_stopping();
  rewritelab_services.stop(detail);
}

void rewritelab_fail(const char* reason) {
  if (rewritelab_before_stopping != NULL) rewritelab_before_stopping();
  rewritelab_services.fail(reason);
}
