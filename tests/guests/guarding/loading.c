// `loading LIBRARY` runs a function of a library that its policy does not know, and `loading` one
// that it looks up by name. With -DLIBRARY it is that library.
#include "check.h"
//
#include <dlfcn.h>
#include <sys/stat.h>

#ifdef LIBRARY
int entry(void) { return fchmod(-1, 0) + 1; }
#else
int main(int argc, char** argv) {
  void* library = argc > 1 ? dlopen(argv[1], RTLD_LAZY) : RTLD_DEFAULT;
  CHECK(argc == 1 || library != NULL);
  int (*function)(int, int) = (int (*)(int, int))dlsym(library, argc > 1 ? "entry" : "listen");
  function(-1, 0);
  puts(errno == EBADF ? "reached" : "failed");
  return 0;
}
#endif
