// What only a dynamic program does. `first.so` and `second.so` are builds of plugin.c.
#include "check.h"
//
#include <dlfcn.h>
#include <pthread.h>

static int (*count)(void);

static void* count_elsewhere(void* unused) { return (void*)(long)count(); }

static void use(const char* name, int base) {
  void* library = dlopen(name, RTLD_LAZY);
  if (library == NULL) CHECK_TEXT(dlerror(), "");
  count = dlsym(library, "count");
  CHECK(count);
  CHECK_EQ(count(), base + 1);
  pthread_t thread;
  void* result;
  CHECK_EQ(pthread_create(&thread, NULL, count_elsewhere, NULL), 0);
  CHECK_EQ(pthread_join(thread, &result), 0);
  CHECK_EQ(result, base + 1);
  CHECK_EQ(count(), base + 2);
  CHECK_EQ(dlclose(library), 0);
}

// glibc puts the second where the first was.
CASE(one_library_after_another) {
  use("./first.so", 100);
  use("./second.so", 200);
  CHECK_EQ(dlopen("./missing.so", RTLD_NOW), NULL);
}

#ifdef __GLIBC__
CASE(versioned_symbols) {
  void* newest = dlsym(RTLD_DEFAULT, "pthread_create");
  CHECK(newest);
  CHECK_EQ(dlvsym(RTLD_DEFAULT, "pthread_create", "GLIBC_2.34"), newest);
  CHECK_EQ(dlvsym(RTLD_DEFAULT, "pthread_create", "GLIBC_0.1"), NULL);
}
#endif

int main(int argc, char** argv) { return run_cases(argc, argv); }
