// Reaches sensitive calls through code that no analysis of this file and its libraries has seen.
// Built with -DLIBRARY, it is that code.
#include "check.h"
// The rest come after check.h, which chooses the features.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

static int sensitive(void) {
  void* page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return mprotect(page, 4096, PROT_READ);
}

#ifdef LIBRARY
__attribute__((constructor, destructor)) static void at_both_ends(void) { CHECK_OK(sensitive()); }

// The program itself makes neither of these calls.
int work(int (*callback)(void)) {
  CHECK_OK(close((int)CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0))));
  CHECK_FAILS(chmod("missing", 0600), ENOENT);
  return callback();
}
#else
CASE(dlopen) {
  for (int round = 0; round < 3; round++) {
    void* library = dlopen("./library.so", round % 2 ? RTLD_NOW : RTLD_LAZY);
    CHECK(library != NULL);
    CHECK_OK(((int (*)(int (*)(void)))dlsym(library, "work"))(sensitive));
    CHECK_OK(dlclose(library));
  }
}

CASE(dlsym) {
  int (*listen_to)(int, int) = (int (*)(int, int))dlsym(RTLD_DEFAULT, "listen");
  CHECK_FAILS(listen_to(-1, 1), EBADF);
}

#ifdef __GLIBC__
#include <nss.h>
#include <pwd.h>

// Choosing the service also keeps glibc from asking the machine's caching daemon.
CASE(name_service) {
  CHECK_OK(__nss_configure_lookup("passwd", "compat"));
  getpwuid(0);
  CHECK(dlopen("libnss_compat.so.2", RTLD_NOW | RTLD_NOLOAD) != NULL);
}
#endif

int main(int argc, char** argv) { return run_cases(argc, argv); }
#endif
