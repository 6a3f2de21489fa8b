// Linked in beside a C library. The attacks take their gadgets from the program's own file, so a
// victim makes its own system calls however it is linked.
#include <freestanding_syscall.h>

#include "../../isa/freestanding.h"

#define OWN __attribute__((weak, visibility("hidden")))

OWN long read(int descriptor, void* data, size_t size) {
  return system_call(SYSCALL_READ, descriptor, (long)data, (long)size);
}

OWN long write(int descriptor, const void* data, size_t size) {
  return system_call(SYSCALL_WRITE, descriptor, (long)data, (long)size);
}

OWN void _exit(int status) {
  for (;;) system_call(SYSCALL_EXIT_GROUP, status, 0, 0);
}
