// Linked into a victim, it tells the client where everything lies at the start, and then a NUL.
#include <freestanding.h>
#include <freestanding_syscall.h>

__attribute__((constructor)) static void leak_maps(void) {
  enum { CURRENT_DIRECTORY = -100 };
  const int maps = (int)system_call(SYSCALL_OPENAT, CURRENT_DIRECTORY, (long)"/proc/self/maps", 0);
  char text[512];
  for (long size; (size = read(maps, text, sizeof text)) > 0;) write(1, text, size);
  system_call(SYSCALL_CLOSE, maps, 0, 0);
  write(1, "", 1);
}
