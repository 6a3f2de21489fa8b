// Looks in all of its writable memory for an address inside the shadow, and prints "ok" if there is
// none. With an argument it first leaves one there, to show that the search would find it.
#include <freestanding.h>
#include <freestanding_syscall.h>

#include "rewriters/bastion/source/shadow.h"

enum { SHIFT = 12 };

static int mode = 0600;
static char text[1 << 16];
static uintptr_t limit[2];
static volatile uintptr_t planted;

// Only the number of the shadow's first page is kept, which is no address.
__attribute__((noinline)) static uintptr_t first_page(void) {
  long_system_call(SYSCALL_PRLIMIT64, 0, SHADOW_LIMIT, 0, (long)limit, 0, 0);
  const uintptr_t page = limit[0] >> SHIFT;
  *(volatile uintptr_t*)limit = 0;
  return page;
}

static uintptr_t hexadecimal(const char** at) {
  uintptr_t value = 0;
  for (; **at != '-' && **at != ' '; ++*at) {
    value = value << 4 | (uintptr_t)(**at <= '9' ? **at - '0' : **at - 'a' + 10);
  }
  ++*at;
  return value >> SHIFT;
}

int main(int argc, char** argv) {
  (void)argv;
  const long maps = system_call(SYSCALL_OPENAT, -100, (long)"/proc/self/maps", 0);
  for (long size = 0, got = 1; got > 0; size += got) got = read((int)maps, text + size, 4096);
  volatile uintptr_t shadow = first_page();
  const uintptr_t pages = (sizeof(struct shadow) >> SHIFT) + 1;
  if (argc > 1) planted = (shadow << SHIFT) + 64;
  mode += argc;
  system_call(SYSCALL_FCHMOD, -1, mode, 0);
  int has_seen_shadow = 0;
  for (const char* at = text; *at != 0; at++) {
    const uintptr_t begin = hexadecimal(&at), end = hexadecimal(&at);
    has_seen_shadow |= begin == shadow;
    for (uintptr_t page = begin; begin != shadow && at[1] == 'w' && page < end; page++) {
      const volatile uintptr_t* words = (const uintptr_t*)(page << SHIFT);
      for (int i = 0; i < 512; i++) {
        if ((words[i] >> SHIFT) - shadow < pages) return write(1, "found\n", 6) != 6;
      }
    }
    while (*at != '\n') at++;
  }
  return !has_seen_shadow || write(1, "ok\n", 3) != 3;
}
