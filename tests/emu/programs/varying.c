// Prints what differs from run to run on a real machine, or waits in ways that take real time.
#include "check.h"
//
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <time.h>

#include "machine.h"

enum { THREADS = 3, STEPS = 300 };

static char order[THREADS * STEPS + 1];
static _Atomic int position;

static void* take_steps(void* letter) {
  for (int step = 0; step < STEPS; step++) {
    for (volatile int i = 0; i < 2000; i++) continue;
    order[position++] = *(char*)letter;
  }
  return NULL;
}

static void print_clock(const char* name, clockid_t clock) {
  struct timespec now;
  CHECK_OK(clock_gettime(clock, &now));
  printf("%s %ld.%09ld\n", name, now.tv_sec, now.tv_nsec);
}

static void print_all(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, take_steps, &"abc"[i]);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  uint64_t random[3];
  CHECK_OK(getrandom(random, 8, 0));
  CHECK_OK(read(CHECK_OK(open("/dev/urandom", O_RDONLY)), random + 1, 8));
  memcpy(random + 2, (void*)getauxval(AT_RANDOM), 8);
  printf("interleaving %s\ncycles %lu\npid %d\n", order, cycle_counter(), getpid());
  printf("getrandom %lx\nurandom %lx\nauxiliary %lx\n", random[0], random[1], random[2]);
  printf("addresses %p %p\n", (void*)threads, (void*)threads[0]);
  print_clock("date", CLOCK_REALTIME);
  print_clock("uptime", CLOCK_MONOTONIC);
  print_clock("cpu", CLOCK_PROCESS_CPUTIME_ID);
}

static void* read_own_pipe(void* unused) {
  int ends[2];
  CHECK_OK(pipe(ends));
  return (void*)read(ends[0], ends, 1);
}

int main(int argc, char** argv) {
  if (argc == 1) {
    print_all();
  } else if (strcmp(argv[1], "deadlock") == 0) {
    pthread_t reader;
    pthread_create(&reader, NULL, read_own_pipe, NULL);
    pthread_join(reader, NULL);
  } else {
    print_clock("before", CLOCK_REALTIME);
    sleep(strtol(argv[1], NULL, 10));
    print_clock("after", CLOCK_REALTIME);
  }
  return 0;
}
