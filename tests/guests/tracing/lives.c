// Lives and ends in the way that its argument names.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, CALLS = 200 };
static int ends[2];

static void* work(void* unused) {
  for (int i = 0; i < CALLS; ++i) lseek(-1, i, SEEK_SET);
  return unused;
}

static void* wait_forever(void* unused) {
  char byte = 0;
  return read(ends[0], &byte, 1) == 1 ? NULL : unused;
}

static void wake(int signal) {
  if (write(ends[1], "x", 1) != 1) _exit(signal);
}

static void crowd(void) {
  pthread_t threads[WORKERS];
  for (int i = 0; i < WORKERS; ++i) {
    if (fork() == 0) _exit(work(NULL) == NULL ? 7 : 0);
  }
  for (int i = 0; i < WORKERS; ++i) pthread_create(&threads[i], NULL, work, NULL);
  for (int i = 0; i < WORKERS; ++i) pthread_join(threads[i], NULL);
  while (wait(NULL) > 0) {
  }
}

static void interrupted(int flags) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = wake, .sa_flags = flags}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 300000}}, NULL);
  wait_forever(NULL);
}

static void child_signal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  signal(SIGCHLD, wake);
  sigprocmask(SIG_BLOCK, &set, &set);
  if (fork() == 0) _exit(5);
  sigsuspend(&set);
  wait(NULL);
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  struct timespec time = {0, 300000000};
  pthread_t thread;
  if (pipe(ends) != 0) return 1;
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  getppid();
  if (!strcmp(way, "crowd")) crowd();
  if (!strcmp(way, "restart")) interrupted(SA_RESTART);
  if (!strcmp(way, "interrupt")) interrupted(0);
  if (!strcmp(way, "child")) child_signal();
  if (!strcmp(way, "abort")) abort();
  if (!strcmp(way, "crash")) *(volatile int*)16 = 0;
  if (!strcmp(way, "kill")) kill(getpid(), SIGKILL);
  if (!strcmp(way, "pipe") && close(ends[0]) == 0) wake(0);
  if (!strcmp(way, "clock")) clock_gettime(CLOCK_MONOTONIC, &time);
  if (!strcmp(way, "hang")) wait_forever(NULL);
  if (!strcmp(way, "leave")) {
    pthread_create(&thread, NULL, wait_forever, NULL);
    nanosleep(&time, NULL);
  }
  if (!strcmp(way, "small") && setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, 1}) == 0) getppid();
  if (!strcmp(way, "exec") && chdir("/") == 0 && dup2(open("/dev/null", O_WRONLY), 2) == 2) {
    execv(argv[2], argv + 2);
  }
  return 0;
}
