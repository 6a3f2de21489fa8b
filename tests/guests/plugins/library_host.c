// Passes only under the plugin library_user.c. The cases named output_* are judged by their output.
#include "check.h"
//
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "functions.h"
#include "machine.h"
#include "questions.h"
#include "vectors.h"

enum { THREADS = 6, FIRST_COUNT = 101 };

static __thread volatile long own_marker = 5;

static long ask(enum question question) { return syscall(ASK, question); }

static void run_threads(int count, void* (*body)(void*), void (*meanwhile)(void)) {
  pthread_t threads[THREADS];
  for (long i = 0; i < count; i++) CHECK_EQ(pthread_create(&threads[i], NULL, body, (void*)i), 0);
  if (meanwhile != NULL) meanwhile();
  for (int i = 0; i < count; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static void* count_alone(void* unused) {
  for (long i = 0; i < 30; i++) {
    CHECK_EQ(ask(OWN_COUNT), FIRST_COUNT + i);
    CHECK_FAILS(close(-1), EBADF);
    sched_yield();
  }
  return NULL;
}

CASE(each_thread_has_its_own_variables) {
  const long count = ask(OWN_COUNT), children = ask(CHILDREN_SEEN), ended = ask(THREADS_ENDED);
  run_threads(THREADS, count_alone, NULL);
  CHECK_EQ(ask(OWN_COUNT), count + 1);
  CHECK_EQ(ask(CHILDREN_SEEN), children + THREADS);
  CHECK_EQ(ask(THREADS_ENDED), ended + THREADS);
}

static atomic_int stage;

// Go makes such threads. This one must not touch errno, which is its parent's.
static int count_with_the_parents_pointer(void* unused) {
  int right = 1;
  for (long i = 0; i < 30; i++) right &= ask(OWN_COUNT) == FIRST_COUNT + i;
  stage = right ? 1 : -1;
  return 0;
}

CASE(threads_that_share_a_thread_pointer) {
  static _Alignas(16) char stack[65536];
  const int flags =
      CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
  long count = ask(OWN_COUNT);
  stage = 0;
  CHECK_OK(clone(count_with_the_parents_pointer, stack + sizeof stack, flags, NULL));
  while (stage == 0) {
    CHECK_EQ(ask(OWN_COUNT), ++count);
    sched_yield();
  }
  CHECK_EQ(stage, 1);
}

static long addresses[40];
static int address_count;

static void* note_address(void* unused) {
  CHECK_EQ(ask(OWN_COUNT), FIRST_COUNT);
  const long address = ask(OWN_ADDRESS);
  for (int i = 0; i < address_count; i++) {
    if (addresses[i] == address) return NULL;
  }
  addresses[address_count++] = address;
  return NULL;
}

CASE(the_state_of_ended_threads_is_reused) {
  for (int i = 0; i < 40; i++) run_threads(1, note_address, NULL);
  CHECK(address_count < 25);
}

static void* keep_the_locks_busy(void* index) {
  while (stage == 0) syscall(ASK, KEEP_A_LOCK_BUSY, index);
  return NULL;
}

static long parents_count;

static int in_forked_child(void* unused) {
  CHECK_EQ(ask(WRITE_NOWHERE), 0);
  CHECK_EQ(ask(FORKS_HANDLED), 1);
  CHECK_EQ(ask(OWN_COUNT), parents_count + 1);
  return 0;
}

static void spawn_in_each_way(void) {
  static _Alignas(16) char stack[65536];
  for (int i = 0; i < 6; i++) {
    parents_count = ask(OWN_COUNT);
    pid_t child = fork();
    if (child == 0) _exit(in_forked_child(NULL));
    CHECK_EQ(ending_of(child), 0);
    CHECK_EQ(ending_of(clone(in_forked_child, stack + sizeof stack, SIGCHLD, NULL)), 0);
    child = vfork();                                                              // NOLINT
    if (child == 0) _exit(ask(WRITE_NOWHERE) + (ask(OWN_COUNT) != FIRST_COUNT));  // NOLINT
    CHECK_EQ(ending_of(child), 0);
    CHECK_EQ(ask(OWN_COUNT), parents_count + 1);
  }
  stage = 1;
}

CASE(children_find_no_lock_held) {
  stage = 0;
  run_threads(3, keep_the_locks_busy, spawn_in_each_way);
  CHECK_EQ(ask(FORKS_HANDLED), 0);
}

CASE(the_heap) { CHECK_EQ(ask(USE_THE_HEAP), 1); }

CASE(a_thread_of_the_plugin) { CHECK_EQ(ask(USE_A_THREAD), FIRST_COUNT); }

CASE(wide_vectors) {
  CHECK(wide_state_survives(AT_A_CALL));
  CHECK(wide_state_survives(AT_THE_COUNTER));
  CHECK_EQ(cycle_counter() & 0xff, 0xff);
}

static void* check_rounding(void* unused) {
  CHECK_EQ(fegetround(), FE_UPWARD);
  return NULL;
}

CASE(floating_point_modes) {
  feclearexcept(FE_ALL_EXCEPT);
  feraiseexcept(FE_INVALID);
  fesetround(FE_UPWARD);
  getppid();
  CHECK_EQ(fetestexcept(FE_ALL_EXCEPT), FE_INVALID);
  check_rounding(NULL);
  run_threads(1, check_rounding, NULL);  // a new thread gets what was in place during the call
  fesetround(FE_TONEAREST);
}

CASE(an_unhooked_program_is_reported) {
  const long before = ask(UNHOOKED_SEEN);
  const int file = (int)CHECK_OK(memfd_create("code", 0));
  CHECK_OK(ftruncate(file, 4096));
  enum { BY_DESCRIPTOR = 0x1000 };
  char* arguments[] = {"zeros", NULL};
  CHECK_EQ(syscall(SYS_execveat, file, "", arguments, arguments + 1, BY_DESCRIPTOR), -1);
  CHECK_EQ(ask(UNHOOKED_SEEN), before + 1);
}

#define HOOKED __attribute__((noipa))  // NOLINT

HOOKED double many_arguments(MANY_PARAMETERS) {
  const long whole = a + (2 * b) + (3 * c) + d + e + f + (7 * g) + h + (100 * i) + (1000 * j);
  return (double)(whole + own_marker) + k + l + m + n + o + p + q + r + (1e4 * s) + (1e5 * t);
}

HOOKED struct large large_argument(struct large given) {
  given.words[0] += given.words[8] + own_marker;
  return given;
}

HOOKED long double wide_argument(long double given) { return given * (long double)own_marker; }

HOOKED long calling_back(long (*callback)(void)) { return callback() + own_marker; }

CASE(functions_of_any_signature) {
  const double sum = many_arguments(1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 1, 1, 1, 1, 1, 1, 1, 1, 4, 5);
  CHECK_EQ(sum * 2, (2 * (17 + 200 + 4000 + 5 + 8 + 40000 + 600000)) + 1);
  const struct large result = large_argument((struct large){{1, 2, 3, 4, 5, 6, 7, 8, 9}});
  CHECK_EQ(result.words[0], 1 + 1009 + 5);
  CHECK_EQ(result.words[7], 8);
  CHECK(wide_argument(2) == 15.25L);
}

static jmp_buf escape;
static long jump_out(void) { longjmp(escape, 1); }
static long give_zero(void) { return 0; }
static long call_again(void) { return calling_back(give_zero) + ask(WRITE_NOWHERE); }

static long check_the_mask(void) {
  sigset_t mask;
  CHECK_OK(sigprocmask(SIG_BLOCK, NULL, &mask));
  CHECK(!sigismember(&mask, SIGUSR1));
  return 0;
}

CASE(originals_run_as_the_program) {
  CHECK_EQ(calling_back(call_again), 12);
  if (setjmp(escape) == 0) calling_back(jump_out);
  CHECK_EQ(calling_back(check_the_mask), 6);
  check_the_mask();
}

static void call_at_the_top(void) { CHECK_EQ(calling_back(give_zero), 6); }

CASE(a_function_at_the_end_of_its_stack) {
  enum { SIZE = 65536 };
  char* stack = mmap(NULL, SIZE + SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_OK(mprotect(stack, SIZE, PROT_READ | PROT_WRITE));
  ucontext_t here, there;
  CHECK_OK(getcontext(&there));
  there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
  there.uc_link = &here;
  makecontext(&there, call_at_the_top, 0);
  CHECK_OK(swapcontext(&here, &there));
}

static void tick(int number) {
  CHECK_EQ(own_marker, 5);
  CHECK_EQ(calling_back(give_zero), 6);
  ++stage;
}

CASE(handlers_never_meet_the_plugins_state) {
  const long before = ask(SIGNALS_SEEN);
  stage = 0;
  CHECK_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL));
  for (int i = 0; i < 20; i++) {
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300 + (17 * i)}, NULL));
    while (stage == i) CHECK(i % 2 ? calling_back(give_zero) == 6 : ask(WRITE_NOWHERE) == 0);
  }
  CHECK_EQ(ask(SIGNALS_SEEN), before + 20);
}

static void* write_lines(void* index) {
  for (long i = 0; i < 100; i++) syscall(ASK, WRITE_LINE, ((long)index * 100) + i);
  return NULL;
}

CASE(output_of_threads) {
  run_threads(THREADS, write_lines, NULL);
  _exit(0);
}

CASE(output_of_children) {
  syscall(ASK, WRITE_LINE, 1);
  pid_t child = fork();
  if (child == 0) _exit(syscall(ASK, WRITE_LINE, 2) < 0);
  CHECK_EQ(ending_of(child), 0);
  child = vfork();                                         // NOLINT
  if (child == 0) _exit(syscall(ASK, WRITE_LINE, 3) < 0);  // NOLINT
  CHECK_EQ(ending_of(child), 0);
  syscall(ASK, WRITE_LINE, 4);
  _exit(0);
}

CASE(output_before_execve) {
  syscall(ASK, WRITE_LINE, 1);
  CHECK_FAILS(execl("/no/such/file", "", NULL), ENOENT);
  CHECK_EQ(write(1, "after\n", 6), 6);
  _exit(0);
}

CASE(output_before_close) {
  syscall(ASK, WRITE_LINE, 1);
  close(1);
  _exit(0);
}

CASE(output_before_stopping) {
  syscall(ASK, WRITE_LINE, 1);
  ask(STOP);
}

static void* outlive_the_first(void* unused) {
  usleep(20000);
  syscall(ASK, WRITE_LINE, 1);
  return (void*)syscall(SYS_exit, 0);
}

CASE(output_of_the_last_thread) {
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, outlive_the_first, NULL), 0);
  syscall(SYS_exit, 0);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
