// Does as its argument says, for the tests of mvx. Some deeds depend on whether aslr has moved this
// copy of the program, which makes a follower differ from its leader on purpose.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (dprintf(2, "line %d\n", __LINE__), exit(1)))

enum { LARGE = 200000, ROUNDS = 300 };
static volatile long count, ticks;
static char large[LARGE];

static int is_moved(void) { return ((uintptr_t)&count >> 40) - 1 < 63; }
static void say(const char* text) { REQUIRE(write(1, text, strlen(text)) > 0); }
static void crash(void) { *(volatile int*)ticks = 0; }
static void spin(void) {
  for (;;) ++count;
}
static void tick(int signal) { ticks += signal != 0; }

// ---- These behave alike in all variants.

static void effects(void) {
  char line[64] = "";
  const int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
  REQUIRE(read(0, line, 4) == 4 && write(log, line, 4) == 4 && mkdir("folder", 0700) == 0);
  REQUIRE(read(0, line, sizeof line - 1) > 0);
  say(line);
}

static void chance(void) {
  struct timespec now;
  uint64_t random = 0;
  REQUIRE(getrandom(&random, sizeof random, 0) == sizeof random);
  clock_gettime(CLOCK_MONOTONIC, &now);
  printf("%d %d %lx %lx %ld %ld %d\n", getpid(), gettid(), random, *(long*)getauxval(AT_RANDOM),
         now.tv_nsec, (long)clock(), sched_getcpu());
}

static void large_transfers(void) {
  const int file = open("large", O_RDWR | O_CREAT, 0600);
  REQUIRE(getrandom(large, 256, 0) == 256);
  for (int i = 256; i < LARGE; ++i) large[i] = (char)(large[i - 256] + i / 256);
  REQUIRE(write(file, large, LARGE) == LARGE);
  static char again[LARGE];
  const struct iovec halves[] = {{again, 70001}, {again + 70001, LARGE - 70001}};
  REQUIRE(preadv(file, halves, 2, 0) == LARGE && memcmp(again, large, LARGE) == 0);
  const char* mapped = mmap(NULL, LARGE, PROT_READ, MAP_PRIVATE, file, 0);
  REQUIRE(mapped != MAP_FAILED && memcmp(mapped, large, LARGE) == 0);
}

static void shared_file(void) {
  const int file = open("shared", O_RDWR | O_CREAT | O_TRUNC, 0600);
  REQUIRE(ftruncate(file, 8192) == 0);
  volatile char* bytes = mmap(NULL, 16384, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  for (int i = 0; i < 5; ++i) ++bytes[5000], sched_yield();
  char stored = 0;
  REQUIRE(bytes[5000] == 5 && pread(file, &stored, 1, 5000) == 1 && stored == 5);
}

static void children(void) {
  REQUIRE(waitpid(-1, NULL, __WALL) == -1 && errno == ECHILD);
  for (int n = 1; n <= 3; ++n) {
    fflush(stdout);
    const pid_t child = n == 3 ? vfork() : fork();  // NOLINT(bugprone-unsafe-functions)
    if (child == 0) _exit(dprintf(1, "child %d\n", n) + n);
    int status = 0;
    REQUIRE(wait(&status) == child && WEXITSTATUS(status) == 8 + n);
  }
  const pid_t busy = fork();
  if (busy == 0) spin();
  REQUIRE(kill(busy, SIGKILL) == 0 && wait(NULL) == busy);
  REQUIRE(waitpid(-1, NULL, __WALL) == -1 && errno == ECHILD);
}

// The number of rounds depends on just where each signal lands.
static void timed_signals(void) {
  signal(SIGALRM, tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
  for (struct timespec now; ticks < 10; ++count) {
    for (int i = 0; i < 2000 && ticks < 10; ++i) ++count;
    clock_gettime(CLOCK_MONOTONIC, &now);
  }
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  dprintf(2, "%ld\n", count);
}

static void* race(void* name) {
  for (int i = 0; i < ROUNDS; ++i) {
    const long seen = count;
    sched_yield();
    count = (seen * 31) + (long)name;
  }
  return NULL;
}

static void racing_threads(void) {
  pthread_t threads[3];
  for (long i = 0; i < 3; ++i) REQUIRE(pthread_create(&threads[i], NULL, race, (void*)i) == 0);
  for (int i = 0; i < 3; ++i) REQUIRE(pthread_join(threads[i], NULL) == 0);
  dprintf(2, "%ld\n", count);
}

static void pointers(void) {
  struct epoll_event event = {EPOLLOUT, {.ptr = large}};
  int ends[2];
  const int set = epoll_create1(0);
  REQUIRE(pipe(ends) == 0 && epoll_ctl(set, EPOLL_CTL_ADD, ends[1], &event) == 0);
  event.data.ptr = NULL;
  REQUIRE(epoll_wait(set, &event, 1, -1) == 1 && event.data.ptr == large);

  // Nothing after the name's end counts.
  struct sockaddr_un nowhere = {AF_UNIX, "missing"};
  memcpy(nowhere.sun_path + 16, &event.data, sizeof event.data);
  REQUIRE(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void*)&nowhere, sizeof nowhere) == -1);
}

static void all_descriptors(void) {
  for (int descriptor = 1000; descriptor < 1024; ++descriptor) {
    REQUIRE(close(descriptor) == -1 && dup2(1, descriptor) == descriptor);
  }
  if (syscall(SYS_close_range, 3, ~0U, 0) != 0) {
    for (int descriptor = 3; descriptor < 1024; ++descriptor) close(descriptor);
  }
  large_transfers();
}

static void loitering(void) {
  dprintf(1, "%d\n", getpid());
  spin();
}

// ---- These diverge.

static void other_call(void) { is_moved() ? (void)getppid() : (void)mkdir("folder", 0700); }
static void other_value(void) { (void)mkdir("folder", is_moved() ? 0700 : 0777); }
static void other_path(void) { (void)mkdir(is_moved() ? "foldeR" : "folder", 0700); }
static void other_status(void) { exit(is_moved()); }
static void other_data(void) {
  large[LARGE - 2] = (char)is_moved();
  REQUIRE(write(1, large, LARGE) == LARGE);
}
static void follower_crashes(void) { is_moved() ? crash() : (void)0; }
static void leader_crashes(void) { is_moved() ? (void)0 : crash(); }
static void follower_hangs(void) { is_moved() ? spin() : (void)0; }
static void leader_hangs(void) { is_moved() ? (void)0 : spin(); }
static void follower_dies_unseen(void) {
  // With no stack left, no handler can run.
  volatile char frame[4096];
  frame[0] = 0;
  if (is_moved()) follower_dies_unseen();
  count += frame[0];
}
static void child_diverges(void) {
  int status = 0;
  if (fork() == 0) other_value();
  REQUIRE(wait(&status) > 0 && WTERMSIG(status) == SIGABRT);
}
static void* diverge_in_thread(void* unused) { return other_path(), unused; }
static void thread_diverges(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, diverge_in_thread, NULL);
  pthread_join(thread, NULL);
}

// ---- These are beyond mvx.

static void forks(void) { REQUIRE(fork() >= 0); }
static void segment(void) { shmat(-1, NULL, 0); }
static void shared_race(void) {
  REQUIRE(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != NULL);
  if (fork() == 0) _exit(0);
  other_value();
}
static void* spin_in_thread(void* unused) { return spin(), unused; }
static void spinning_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, spin_in_thread, NULL);
  usleep(100000);
}
static void waits_for_handler(void) {
  signal(SIGALRM, tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 200000}}, NULL);
  while (ticks == 0) continue;
}

#define DEED(name) {#name, name}
static const struct {
  const char* name;
  void (*run)(void);
} deeds[] = {
    DEED(effects),
    DEED(chance),
    DEED(large_transfers),
    DEED(children),
    DEED(timed_signals),
    DEED(racing_threads),
    DEED(pointers),
    DEED(all_descriptors),
    DEED(loitering),
    DEED(crash),
    DEED(other_call),
    DEED(other_value),
    DEED(other_path),
    DEED(other_status),
    DEED(other_data),
    DEED(follower_hangs),
    DEED(leader_hangs),
    DEED(follower_crashes),
    DEED(leader_crashes),
    DEED(child_diverges),
    DEED(follower_dies_unseen),
    DEED(shared_file),
    DEED(segment),
    DEED(forks),
    DEED(thread_diverges),
    DEED(shared_race),
    DEED(spinning_thread),
    DEED(waits_for_handler),
};

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    size_t n = 0;
    while (n < sizeof deeds / sizeof *deeds && strcmp(deeds[n].name, argv[i]) != 0) ++n;
    REQUIRE(n < sizeof deeds / sizeof *deeds);
    deeds[n].run();
  }
  fflush(stdout);
  say("ok\n");
  return 0;
}
