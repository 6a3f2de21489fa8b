// A C library is linked whole, or by the file, so it holds wrappers that the program never calls.
// These stay for the same reason: the linker is told to keep them, and no pointer leads to them.
#include "wrappers.h"

#include "freestanding_syscall.h"

#define IN_LIBRARY __attribute__((noinline, used, retain))

enum { WORKING_FOLDER = -100, READ_ONLY = 0 };

IN_LIBRARY int open_to_read(const char* path) {
  return (int)system_call(SYSCALL_OPENAT, WORKING_FOLDER, (long)path, READ_ONLY);
}

IN_LIBRARY int close(int descriptor) { return (int)system_call(SYSCALL_CLOSE, descriptor, 0, 0); }

IN_LIBRARY int chmod(const char* path, unsigned mode) {
  return (int)system_call(SYSCALL_FCHMODAT, WORKING_FOLDER, (long)path, mode);
}

IN_LIBRARY int fchmod(int descriptor, unsigned mode) {
  return (int)system_call(SYSCALL_FCHMOD, descriptor, mode, 0);
}

IN_LIBRARY int mprotect(void* start, unsigned long size, int protection) {
  return (int)system_call(SYSCALL_MPROTECT, (long)start, (long)size, protection);
}
