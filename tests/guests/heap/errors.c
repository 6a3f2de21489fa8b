// Makes the mistake that its first argument names, with an object of the size that the second
// gives.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

// NOLINTBEGIN(clang-analyzer-unix.Malloc): those mistakes are the point
#define NAMED __attribute__((noinline))

static char* volatile object;
static volatile size_t size, count;

NAMED void make_object(void) {
  object = malloc(size);
  memset(object, 'a', size);
}

NAMED void free_object(void) {
  free(object);
  count++;
}

static void churn(int times) {
  for (int i = 0; i < times; i++) {
    void* volatile other = malloc(size);
    free(other);
  }
}

static void* read_object(void* unused) {
  count += object[size - 1];
  return unused;
}

static void escape(int signal) { _exit(signal); }

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const char* how = argv[1];
  size = strtoul(argv[2], NULL, 10);
  signal(SIGSEGV, escape);  // it gets no say in a stop
  make_object();
  if (strcmp(how, "inside") == 0) free(object + 16);
  if (strcmp(how, "moved") == 0) {
    count += realloc(object, (size * 8) + 8192) != NULL;
  } else {
    free_object();
  }
  if (strcmp(how, "later") == 0) churn(500);
  if (strcmp(how, "long-after") == 0) churn(17000);
  if (strcmp(how, "twice") == 0) free(object);
  if (strcmp(how, "resized") == 0) count += realloc(object, 1) != NULL;
  if (strcmp(how, "write") == 0) object[0] = 1;
  if (strcmp(how, "kernel") == 0) return write(open("out", O_CREAT | O_RDWR, 0600), object, 1) < 0;
  if (strcmp(how, "mapped-again") == 0) {
    char* page = object - ((size_t)object % 4096);
    count += mmap(page, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
  }
  if (strcmp(how, "thread") == 0) {
    pthread_t thread;
    return pthread_create(&thread, NULL, read_object, NULL) || pthread_join(thread, NULL);
  }
  int status = 0;
  if (strcmp(how, "child") == 0 && fork() != 0) {
    wait(&status);
    return WIFSIGNALED(status) ? raise(WTERMSIG(status)) : 0;
  }
  read_object(NULL);
  return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
