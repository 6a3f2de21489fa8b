// Clang's -fsanitize=shadow-call-stack leaves it to the C library to provide that stack, and
// neither glibc nor musl does. Its address stays in its register, and never reaches memory.
// SPDX-License-Identifier: MIT
#include "freestanding_hardening.h"

enum { SIZE = 1 << 20, READ_AND_WRITE = 3, PRIVATE_AND_ANONYMOUS = 0x22 };

__attribute__((constructor)) static void provide_call_stack(void) {
  if (HAS_SHADOW_CALL_STACK) {
    set_shadow_call_stack(
        long_system_call(SYSCALL_MMAP, 0, SIZE, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0));
  }
}
