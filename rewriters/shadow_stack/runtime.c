// Maps the shadow stack's mirror at a random address, and stops the program when a check fails.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

// One mirror serves all stacks, since the low 32 bits of the stack pointer index it.
#define MIRROR_SIZE ((UINT64_C(1) << 32) + (UINT64_C(2) * 65536))
// Free under every kernel's and qemu-user's layout, even with 39-bit addresses.
#define WINDOW_START (UINT64_C(32) << 30)
#define WINDOW_SIZE (UINT64_C(128) << 30)

uintptr_t shadow_mirror;

void shadow_start(void) {
  uint64_t random = 0;
  if (system_call(SYSCALL_GETRANDOM, (long)&random, sizeof random, 0, 0, 0, 0) != sizeof random) {
    fail("shadow-stack: the kernel gave no random bytes");
  }
  const uint64_t place = WINDOW_START + (random % WINDOW_SIZE);
  const long mirror = system_call(SYSCALL_MMAP, (long)(place / 65536 * 65536), MIRROR_SIZE,
                                  PROTECT_READ_WRITE, MAP_UNRESERVED_MEMORY, -1, 0);
  if (is_error(mirror)) fail("shadow-stack: cannot reserve 4 GiB of addresses; raise ulimit -v");
  shadow_mirror = mirror + (place % 65536 / 16 * 16);
  use_mirror(shadow_mirror);
}

ANY_STACK_ALIGNMENT void shadow_mismatch(void) {
  stop("shadow-stack: the return address was changed", (uintptr_t)__builtin_return_address(0) - 1);
}
