// Maps the shadow stack's mirror at its place, and stops the program when a check fails.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

// Free under every kernel's and qemu-user's layout, even with 39-bit addresses.
#define WINDOW_START (UINT64_C(32) << 30)
#define WINDOW_SIZE (UINT64_C(128) << 30)

static uintptr_t map_mirror(uintptr_t wish) {
  const long mirror = system_call(SYSCALL_MMAP, (long)wish, MIRROR_SIZE, PROTECT_READ_WRITE,
                                  MAP_UNRESERVED_MEMORY, -1, 0);
  if (is_error(mirror)) fail("shadow-stack: cannot reserve 4 GiB of addresses; raise ulimit -v");
  return mirror;
}

static uintptr_t map_at_random(void) {
  enum { RANDOM_BYTES = 5 };  // enough for any place in the window
  uint64_t random = 0;
  if (system_call(SYSCALL_GETRANDOM, (long)&random, RANDOM_BYTES, 0, 0, 0, 0) != RANDOM_BYTES) {
    fail("shadow-stack: the kernel gave no random bytes");
  }
  const uint64_t place = WINDOW_START + (random % WINDOW_SIZE);
  return map_mirror(place / 65536 * 65536) + (place % 65536 / 16 * 16);
}

// The distance leads into the gap between the program and its libraries, which is smaller where
// addresses have 39 bits and under qemu-user. If the place is taken, one further down must do.
static uintptr_t map_below_stack(void) {
  enum { ATTEMPTS = 8 };
  const uintptr_t stack = (uintptr_t)__builtin_frame_address(0) >> 32 << 32;
  uintptr_t place = stack - (stack >> 46 != 0 ? UINT64_C(32) << 40 : UINT64_C(96) << 30);
  for (int i = 0; i < ATTEMPTS && place < stack; ++i, place -= UINT64_C(8) << 30) {
    const uintptr_t mirror = map_mirror(place);
    if (mirror == place) return mirror;
    system_call(SYSCALL_MUNMAP, (long)mirror, MIRROR_SIZE, 0, 0, 0, 0);
  }
  fail("shadow-stack: nothing is free at the fixed offset from the stack; use offset=random");
}

// Every module calls this. The first maps the mirror, and hands it to all that are loaded.
static void start(int is_fixed) {
  if (this_module.shadow_mirror != 0) return;
  uintptr_t mirror = 0;
  const void* cursor = NULL;
  for (const struct module_record* module;
       mirror == 0 && (module = next_module(&cursor)) != NULL;) {
    mirror = module->shadow_mirror;
  }
  if (mirror == 0) {
    mirror = is_fixed ? map_below_stack() : map_at_random();
    use_mirror(mirror);
  }
  cursor = NULL;
  for (struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    module->shadow_mirror = mirror;
  }
}

void shadow_start(void) { start(0); }
void fixed_shadow_start(void) { start(1); }

ANY_STACK_ALIGNMENT void shadow_mismatch(void) {
  stop("shadow-stack: the return address was changed", (uintptr_t)__builtin_return_address(0) - 1);
}
