// Joins the runtime to a plugin that has no C library. Nothing stands between the two.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/support.h"

enum { MOST_FUNCTIONS = 256 };

struct replacement {
  void* function;
  void** original;
};

typedef void constructor(void);
extern __attribute__((visibility("hidden"))) constructor *__init_array_start[], *__init_array_end[];

long rewritelab_perform(struct rewritelab_call* call) { return rewritelab_services.perform(call); }

static void* replace(void* original, void* context) {
  const struct replacement* replacement = context;
  if (replacement->original != NULL) *replacement->original = original;
  return replacement->function;
}

void rewritelab_hook_function(const char* library, const char* name, void* replacement,
                              void** original) {
  static struct replacement replacements[MOST_FUNCTIONS];
  static size_t count;
  if (count == MOST_FUNCTIONS) rewritelab_fail("a plugin can hook at most 256 functions");
  replacements[count] = (struct replacement){replacement, original};
  rewritelab_services.hook_function(library, name, replace, &replacements[count++]);
}

void rewritelab_entry(const struct hook_services* services, struct hook_callbacks* callbacks) {
  rewritelab_services = *services;
  *callbacks =
      (struct hook_callbacks){rewritelab_on_call,    rewritelab_on_child,    rewritelab_on_signal,
                              rewritelab_on_counter, rewritelab_on_unhooked, rewritelab_on_death};
  for (constructor** next = __init_array_start; next != __init_array_end; ++next) (*next)();
  const int argc = (int)services->stack[0];
  char** argv = (char**)services->stack + 1;
  if (rewritelab_on_start != NULL) rewritelab_on_start(argc, argv, argv + argc + 1);
}
