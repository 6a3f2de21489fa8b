// Passes only under a steering plugin whose option is 31.
#include "check.h"
//
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

#include "machine.h"
#include "questions.h"

static char* self;

CASE(observed) {
  const long before = CHECK_OK(syscall(ASK, PARENT_CALLS_SEEN));
  for (int i = 0; i < 3; i++) CHECK(getppid() >= 0);
  CHECK_EQ(syscall(ASK, PARENT_CALLS_SEEN), before + 3);
}

CASE(changed) {
  int ends[2];
  char text[4] = "";
  CHECK_OK(pipe(ends));
  CHECK_EQ(syscall(SYS_write, FAKE_DESCRIPTOR, "abc", 3, 0, 0, ends[1]), 3);
  CHECK_EQ(read(ends[0], text, 3), 3);
  CHECK_TEXT(text, "abc");
}

CASE(replaced) { CHECK_EQ(getuid(), FAKE_USER); }

CASE(failed) {
  CHECK_FAILS(mkdirat(AT_FDCWD, "folder", 0700), EROFS);
  CHECK_FAILS(access("folder", F_OK), ENOENT);
}

CASE(option) { CHECK_EQ(syscall(ASK, OPTION_VALUE), 31); }

static void* in_thread(void* unused) { return (void*)(long)getuid(); }

CASE(children) {
  pthread_t thread;
  void* user = NULL;
  CHECK_EQ(pthread_create(&thread, NULL, in_thread, NULL), 0);
  CHECK_EQ(pthread_join(thread, &user), 0);
  CHECK_EQ(user, FAKE_USER);
  CHECK_EQ(ending_of(start_child(case_replaced)), 0);
  const pid_t child = vfork();                           // NOLINT
  if (child == 0) _exit(getuid() == FAKE_USER ? 7 : 1);  // NOLINT
  CHECK_EQ(ending_of(child), 7);
}

CASE(executing) {
  pid_t child = 0;
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, 1, "/dev/null", O_WRONLY, 0);
  CHECK_EQ(posix_spawn(&child, self, &quiet, NULL, (char*[]){self, "replaced", NULL}, environ), 0);
  CHECK_EQ(ending_of(child), 0);
}

static int wakeup[2];
static void wake(int number) { CHECK_EQ(write(wakeup[1], "!", 1), 1); }

CASE(restarting) {
  char byte = 0;
  CHECK_OK(pipe(wakeup));
  CHECK_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, 0));
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL));
  CHECK_EQ(read(wakeup[0], &byte, 1), 1);
}

CASE(sabre_function) {
  const char* volatile one = "/";
  CHECK_EQ(a64l(one), 2);
}

CASE(sabre_counter) { CHECK_EQ(cycle_counter(), FAKE_COUNTER); }

CASE(sabre_children) { CHECK(syscall(ASK, CHILDREN_SEEN) > 0); }

CASE(sabre_vdso) {
  struct timespec now;
  CHECK_OK(clock_gettime(CLOCK_REALTIME, &now));
  CHECK_EQ(now.tv_sec, FAKE_SECONDS);
}

int main(int argc, char** argv) {
  self = argv[0];
  return run_cases(argc, argv);
}
