// Starts a dynamic program as glibc's Scrt1.o does, so that linking needs only libc.so.6 itself.
// SPDX-License-Identifier: MIT
#include <stddef.h>

int main(int argc, char** argv, char** environment);

__attribute__((noreturn)) void __libc_start_main(int (*program)(int, char**, char**), int argc,
                                                 char** argv, void (*init)(void),
                                                 void (*fini)(void), void (*loader_fini)(void),
                                                 void* stack_end);

__attribute__((noreturn)) void __freestanding_start(long* stack) {
  __libc_start_main(main, (int)stack[0], (char**)(stack + 1), NULL, NULL, NULL, stack);
}
