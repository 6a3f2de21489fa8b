// `moody HOW` prints something that a benchmark must notice, or ends in that way.
#include "../../isa/freestanding.h"

__attribute__((noinline)) static int print(const void* data, size_t size) {
  return write(1, data, size) != (long)size;
}

int main(int argc, char** argv, char** environment) {
  if (!strcmp(argv[1], "code")) return print((const void*)print, 16);
  if (!strcmp(argv[1], "crash")) __builtin_trap();
  if (!strcmp(argv[1], "random")) {
    enum { AT_RANDOM = 25 };
    while (*environment) environment++;
    char** entry = environment + 1;
    while (entry[0] != (char*)AT_RANDOM) entry += 2;
    return print(entry[1], 16);
  }
  for (volatile int spin = !strcmp(argv[1], "hang"); spin;) continue;
  char status = 0;
  return read(0, &status, 1) == 1 ? status - '0' : print(argv[0], strlen(argv[0]));
}
