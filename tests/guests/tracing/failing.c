// Reports which of its calls fail, and checks that a failed call has had no effect.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak dlopen  // static builds do without

enum { TRIES = 400, THREADS = 3 };

static void report(const char* name, long result) {
  printf("%s %d\n", name, result == -1 ? errno : 0);
}

// With failing descriptors there is no way to print, so the exit status counts the failures.
static int files(void) {
  int failures = 0;
  for (int i = 0; i < 100; ++i) {
    const off_t before = lseek(1, 0, SEEK_CUR);
    const long written = write(1, "x", 1);
    failures += written == -1;
    if (lseek(1, 0, SEEK_CUR) != before + (written == 1)) return 200;
  }
  return failures;
}

static void families(void) {
  const long end = syscall(SYS_brk, 0);
  const long moved = syscall(SYS_brk, end + 65536);
  const long now = syscall(SYS_brk, 0);
  syscall(SYS_brk, end);
  printf("brk %d\n", moved != now ? -1 : now == end ? ENOMEM : 0);
  report("memory", (long)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  report("network", socket(AF_UNIX, SOCK_STREAM, 0));
  int ends[2];
  int waiting = 0;
  report("fd", pipe(ends));
  report("device", ioctl(ends[0], FIONREAD, &waiting));
  const pid_t child = fork();
  if (child == 0) _exit(0);
  report("process", child);
  printf("children %d\n", wait(NULL) > 0);
  report("getppid", getppid());
  report("close", close(ends[1]));
}

static void* try_sockets(void* outcomes) {
  for (int i = 0; i < TRIES; ++i) {
    const int made = socket(AF_UNIX, SOCK_STREAM, 0);
    ((char*)outcomes)[i] = made < 0 ? 'A' + (errno % 26) : '.';
    close(made);
  }
  return NULL;
}

// A line for each thread, then for each of two children, then for the first thread again.
static void crowd(void) {
  static char outcomes[THREADS][TRIES + 1];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i) pthread_create(&threads[i], NULL, try_sockets, outcomes[i]);
  for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);
  for (int i = 0; i < THREADS; ++i) puts(outcomes[i]);
  for (int i = 0; i < 3; ++i) {
    fflush(stdout);
    if (i < 2 && fork() != 0 && wait(NULL) > 0) continue;
    try_sockets(outcomes[0]);
    puts(outcomes[0]);
    fflush(stdout);
    if (i < 2) _exit(0);
  }
}

int main(int argc, char** argv) {
  static char buffer[8192];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  if (argc < 2) return 0;
  if (strcmp(argv[1], "dlopen") == 0) return dlopen && dlopen("libresolv.so.2", RTLD_NOW) == NULL;
  if (strcmp(argv[1], "files") == 0) return files();
  strcmp(argv[1], "families") == 0 ? families() : crowd();
  if (argc > 2) execl(argv[0], argv[0], argv[1], NULL);
  return 0;
}
