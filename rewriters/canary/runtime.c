// Draws the process's canary, and stops the program when a frame's copy has changed.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

// The low byte is zero, so that a string can neither show the rest nor put it back.
static uintptr_t draw(void) {
  enum { RANDOM_BYTES = 7 };
  uintptr_t random = 0;
  if (system_call(SYSCALL_GETRANDOM, (long)&random, RANDOM_BYTES, 0, 0, 0, 0) != RANDOM_BYTES) {
    fail("canary: the kernel gave no random bytes");
  }
  return random << 8;
}

// Every module calls this. The first draws the value, and hands it to all that are loaded.
void canary_start(void) {
  if (this_module.canary != 0) return;
  uintptr_t canary = 0;
  const void* cursor = NULL;
  for (const struct module_record* module;
       canary == 0 && (module = next_module(&cursor)) != NULL;) {
    canary = module->canary;
  }
  if (canary == 0) canary = draw();
  cursor = NULL;
  for (struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    module->canary = canary;
  }
}

ANY_STACK_ALIGNMENT void canary_mismatch(void) {
  stop("canary: the frame was overrun", (uintptr_t)__builtin_return_address(0) - 1);
}
