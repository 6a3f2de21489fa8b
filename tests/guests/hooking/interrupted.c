// Under the plugin answering.c: signals arrive at every point of the hook, and children are made in
// every way.
#include "check.h"
//
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "asking.h"
#include "probe.h"
#include "shapes.h"

extern const char __executable_start[], etext[];

static volatile int ticks, strays, jumps;
static sigjmp_buf start;

// In a static program all code lies between the two. Only the kernel's own return may lie outside.
static void tick(int number, siginfo_t* info, void* context) {
  const char* pc = (const char*)PROGRAM_COUNTER((ucontext_t*)context);
  strays += pc < __executable_start || pc >= etext;
  CHECK_EQ(ask_then_test(ticks), ticks + 1);
  if (++ticks % 4 == 0 && jumps) siglongjmp(start, 1);
}

static void set_timer(long microseconds) {
  const struct sigaction action = {.sa_sigaction = tick, .sa_flags = SA_SIGINFO | SA_RESTART};
  CHECK_OK(sigaction(SIGALRM, &action, NULL));
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL));
}

static void ask_until(int enough) {
  for (long i = 0; ticks < enough; ++i) {
#define ASK_BY(shape) CHECK_EQ(shape(i), i + 1);
    ASK_BY(ask_plainly)
    ASK_BY(ask_then_test)
    ASK_BY(ask_then_return)
    ASK_BY(ask_beside_address) if (i % 64 == 0) CHECK_EQ(syscall(DAWDLE, i), i + 1);
  }
}

CASE(handlers_see_only_the_programs_code) {
  ticks = strays = 0;
  set_timer(211);
  ask_until(600);
  set_timer(0);
  CHECK_EQ(strays, 0);
}

CASE(handlers_may_jump_away) {
  ticks = 0;
  if (sigsetjmp(start, 1) == 0) {
    jumps = 1;
    set_timer(211);
  }
  ask_until(200);
  jumps = 0;
  set_timer(0);
}

CASE(each_call_happens_once) {
  int ends[2];
  CHECK_OK(pipe(ends));
  ticks = 0;
  set_timer(211);
  for (long sent = 0, got[2]; ticks < 300; ++sent) {
    CHECK_EQ(write(ends[1], &sent, sizeof sent), sizeof sent);
    CHECK_EQ(read(ends[0], got, sizeof got), sizeof sent);
    CHECK_EQ(got[0], sent);
  }
  set_timer(0);
}

static int ask_and_end(void* unused) { return (int)ask_hemmed_in(41); }

CASE(every_kind_of_child_is_hooked) {
  const int kinds[] = {0, CLONE_VM | CLONE_VFORK};
  for (int round = 0; round < 10; ++round) {
    char* stack = map_pages(16, READ_WRITE) + (16L * PAGE);
    CHECK_EQ(ending_of(CHECK_OK(clone(ask_and_end, stack, kinds[round % 2] | SIGCHLD, NULL))), 42);
    // NOLINTNEXTLINE(bugprone-unsafe-functions)
    const pid_t child = vfork();
    if (child == 0) _exit(ask_and_end(NULL));
    CHECK_EQ(ending_of(child), 42);
  }
}

CASE(a_spawned_child_leaves_its_parents_handlers) {
  pid_t child;
  int status;
  char* arguments[] = {"missing", NULL};
  set_timer(0);
  if (posix_spawn(&child, "/missing", NULL, NULL, arguments, environ) == 0)
    waitpid(child, &status, 0);
  ticks = 0;
  CHECK_OK(raise(SIGALRM));
  CHECK_EQ(ticks, 1);
}

static int gate[2];

static void* wait_at_gate(void* unused) {
  char byte;
  CHECK_EQ(read(gate[0], &byte, 1), 1);
  return (void*)ask_hemmed_in(41);
}

CASE(many_threads_wait_in_calls_at_once) {
  enum { THREADS = 40 };
  pthread_t threads[THREADS];
  CHECK_OK(pipe(gate));
  for (int i = 0; i < THREADS; ++i)
    CHECK_EQ(pthread_create(&threads[i], NULL, wait_at_gate, NULL), 0);
  usleep(10000);
  for (int i = 0; i < THREADS; ++i) CHECK_OK(write(gate[1], "", 1));
  for (int i = 0; i < THREADS; ++i) {
    void* answer;
    CHECK_EQ(pthread_join(threads[i], &answer), 0);
    CHECK_EQ(answer, 42);
  }
}

static void* report_and_end(void* unused) { return (void*)write(gate[1], "", 1); }

// With musl, each unmaps its own stack.
CASE(detached_threads_end) {
  char byte;
  CHECK_OK(pipe(gate));
  for (int i = 0; i < 20; ++i) {
    pthread_t thread;
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    CHECK_EQ(pthread_create(&thread, &detached, report_and_end, NULL), 0);
    CHECK_EQ(read(gate[0], &byte, 1), 1);
  }
  usleep(10000);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
