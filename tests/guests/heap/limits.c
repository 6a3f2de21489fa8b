// Needs one more mapping when there is none to spare: limits HOW COUNT.
//
// It ends with "ok" if all went through, and with status 1 if a call failed.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, SMALL = 40, LARGE = 5 * PAGE, VAST = 100 << 20, MOST = 1 << 18 };

static void* volatile objects[MOST];
static char* stretch;

static void require(int holds) {
  if (!holds) _exit(1);
}

static void* map(long pages, int protection) {
  void* address = mmap(NULL, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(address != MAP_FAILED);
  return address;
}

static void keep(long count, size_t size) {
  for (long i = 0; i < count; i++) require((objects[i] = malloc(size)) != NULL);
}

static void free_each(long count, long step) {
  for (long i = 0; i < count; i += step) free(objects[i]);
}

// Neighbors differ, so that the kernel cannot join them.
static void map_many(long count) {
  for (long i = 0; i < count; i++) map(1, i % 2 ? PROT_READ : PROT_NONE);
}

static long count_mappings(void) {
  static char text[PAGE];
  const int maps = open("/proc/self/maps", O_RDONLY);
  long count = 0;
  for (long size = 0; (size = read(maps, text, sizeof text)) > 0;) {
    for (long i = 0; i < size; i++) count += text[i] == '\n';
    count -= memmem(text, size, "[vsyscall]", 10) != NULL;  // it is listed, but is no mapping
  }
  close(maps);
  return count;
}

// Each hole makes one more.
static void cut_holes(long count) {
  for (long i = 0; i < count; i++) require(munmap(stretch + (((2 * i) + 1) * PAGE), PAGE) == 0);
}

// The kernel lets mmap, alone, go one past the limit. A shared mapping joins no neighbor.
static void fill_up(long limit) {
  cut_holes(limit - 8 - count_mappings());
  for (long count = count_mappings(); count <= limit; count++) {
    require(mmap(NULL, PAGE, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  }
}

static void fork_and_wait(void) {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  int status = 0;
  require(child > 0 && wait(&status) == child && WIFEXITED(status));
  if (status != 0) _exit(WEXITSTATUS(status));
}

static void* rest(void* unused) {
  pause();
  return unused;
}

static void start_threads(long count) {
  pthread_attr_t small;
  require(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 64UL * PAGE));
  for (pthread_t thread; count > 0; count--) require(!pthread_create(&thread, &small, rest, NULL));
}

// For these, COUNT is the limit.
static void at_the_limit(const char* how, long limit) {
  if (strcmp(how, "spare") == 0) {
    keep(limit / 4, SMALL);
    free_each(limit / 4, 1);
  }
  fill_up(limit);
  if (strcmp(how, "fork") == 0 || strcmp(how, "spare") == 0) fork_and_wait();
  if (strcmp(how, "huge") == 0) keep(1, VAST);
}

int main(int argc, char** argv) {
  require(argc == 3);
  const char* how = argv[1];
  const long count = strtol(argv[2], NULL, 10);
  require(count <= MOST / 2);
  keep(1, SMALL);
  if (strcmp(how, "malloc") == 0) {
    keep(count, SMALL);
  } else if (strcmp(how, "ulimit") == 0) {
    require(!setrlimit(RLIMIT_AS, &(struct rlimit){128 << 20, 128 << 20}));
    keep(count, 3UL * PAGE);
  } else if (strcmp(how, "free") == 0) {
    keep(2 * count, LARGE);  // the kernel joins them into one mapping
    free_each(2 * count, 2);
  } else if (strcmp(how, "mmap") == 0) {
    map_many(count);
  } else if (strcmp(how, "mmap-after-free") == 0) {
    keep(count, SMALL);
    free_each(count, 1);
    map_many(count);
  } else if (strcmp(how, "thread") == 0) {
    keep(count, SMALL);
    start_threads(100);
  } else {
    stretch = map((2 * count) + 1, PROT_NONE);
    if (strcmp(how, "munmap") == 0) {
      cut_holes(count);
    } else {
      at_the_limit(how, count);
    }
  }
  return write(STDOUT_FILENO, "ok\n", 3) != 3;
}
