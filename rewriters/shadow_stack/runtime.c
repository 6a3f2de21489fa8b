// Maps the shadow stack's mirror at a random address, and stops the program when a check fails.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

// Free under every kernel's and qemu-user's layout, even with 39-bit addresses.
#define WINDOW_START (UINT64_C(32) << 30)
#define WINDOW_SIZE (UINT64_C(128) << 30)

static uintptr_t map_mirror(void) {
  enum { RANDOM_BYTES = 5 };  // enough for any place in the window
  uint64_t random = 0;
  if (system_call(SYSCALL_GETRANDOM, (long)&random, RANDOM_BYTES, 0, 0, 0, 0) != RANDOM_BYTES) {
    fail("shadow-stack: the kernel gave no random bytes");
  }
  const uint64_t place = WINDOW_START + (random % WINDOW_SIZE);
  const long mirror = system_call(SYSCALL_MMAP, (long)(place / 65536 * 65536), MIRROR_SIZE,
                                  PROTECT_READ_WRITE, MAP_UNRESERVED_MEMORY, -1, 0);
  if (is_error(mirror)) fail("shadow-stack: cannot reserve 4 GiB of addresses; raise ulimit -v");
  return mirror + (place % 65536 / 16 * 16);
}

// Every module calls this. The first maps the mirror, and hands it to all that are loaded.
void shadow_start(void) {
  if (this_module.shadow_mirror != 0) return;
  uintptr_t mirror = 0;
  const void* cursor = NULL;
  for (const struct module_record* module;
       mirror == 0 && (module = next_module(&cursor)) != NULL;) {
    mirror = module->shadow_mirror;
  }
  if (mirror == 0) {
    mirror = map_mirror();
    use_mirror(mirror);
  }
  cursor = NULL;
  for (struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    module->shadow_mirror = mirror;
  }
}

ANY_STACK_ALIGNMENT void shadow_mismatch(void) {
  stop("shadow-stack: the return address was changed", (uintptr_t)__builtin_return_address(0) - 1);
}
