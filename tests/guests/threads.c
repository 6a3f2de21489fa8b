// Threads: locks, futexes, thread-local storage, signals, cancellation and exits.
#include "check.h"
//
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>

enum { THREADS = 4, ROUNDS = 20000 };

static pthread_t start(void* (*body)(void*), long argument) {
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, body, (void*)argument), 0);
  return thread;
}

static long join(pthread_t thread) {
  void* result;
  CHECK_EQ(pthread_join(thread, &result), 0);
  return (long)result;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static long locked_total;
static _Atomic long atomic_total, swapped_total;
static __thread volatile long own = 5;

static void* add(void* index) {
  CHECK_EQ(own, 5);
  CHECK(syscall(SYS_gettid) != getpid());
  own = (long)index;
  pthread_barrier_wait(&barrier);
  for (int i = 0; i < ROUNDS; i++) {
    pthread_mutex_lock(&lock);
    locked_total++;
    pthread_mutex_unlock(&lock);
    atomic_total++;
    long seen = swapped_total;
    while (!atomic_compare_exchange_weak(&swapped_total, &seen, seen + 1)) continue;
  }
  return (void*)own;
}

CASE(no_update_is_lost) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) threads[i] = start(add, i);
  for (int i = 0; i < THREADS; i++) CHECK_EQ(join(threads[i]), i);
  CHECK_EQ(locked_total, THREADS * ROUNDS);
  CHECK_EQ(atomic_total, THREADS * ROUNDS);
  CHECK_EQ(swapped_total, THREADS * ROUNDS);
  CHECK_EQ(own, 5);
}

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int turn;

static void* take_turns(void* parity) {
  pthread_mutex_lock(&lock);
  for (int i = 0; i < 100; i++, turn++) {
    while (turn % 2 != (long)parity) pthread_cond_wait(&changed, &lock);
    pthread_cond_broadcast(&changed);
  }
  pthread_mutex_unlock(&lock);
  return NULL;
}

CASE(condition_variable) {
  const pthread_t other = start(take_turns, 1);
  take_turns(0);
  join(other);
  CHECK_EQ(turn, 200);
  struct timespec soon;
  clock_gettime(CLOCK_REALTIME, &soon);
  pthread_mutex_lock(&lock);
  CHECK_EQ(pthread_cond_timedwait(&changed, &lock, &soon), ETIMEDOUT);
  pthread_mutex_unlock(&lock);
}

static _Atomic int baton;

static void* pass_baton(void* unused) {
  while (baton != 1) continue;
  baton = 2;
  return NULL;
}

CASE(spinning_threads_are_preempted) {
  const pthread_t other = start(pass_baton, 0);
  baton = 1;
  while (baton != 2) continue;
  join(other);
}

static int first_word, second_word;

static void* wait_on_first_word(void* unused) {
  return (void*)syscall(SYS_futex, &first_word, FUTEX_WAIT_PRIVATE, 0, NULL);
}

CASE(futex) {
  const struct timespec brief = {.tv_nsec = 1000000};
  CHECK_FAILS(syscall(SYS_futex, &first_word, FUTEX_WAIT_PRIVATE, 1, NULL), EAGAIN);
  CHECK_FAILS(syscall(SYS_futex, &first_word, FUTEX_WAIT_PRIVATE, 0, &brief), ETIMEDOUT);
  CHECK_FAILS(syscall(SYS_futex, (char*)&first_word + 1, FUTEX_WAIT_PRIVATE, 0, NULL), EINVAL);
  CHECK_EQ(syscall(SYS_futex, &first_word, FUTEX_WAKE_PRIVATE, 1), 0);
  const pthread_t waiter = start(wait_on_first_word, 0);
  // A waiter that the kernel wakes for no reason goes back to the word that it asked for.
  for (int tries = 0, woken = 0; woken != 1; tries++) {
    CHECK(tries < 10);
    while (!CHECK_OK(
        syscall(SYS_futex, &first_word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 1, &second_word, 0)))
      sched_yield();
    woken = syscall(SYS_futex, &second_word, FUTEX_WAKE_PRIVATE, 9);
  }
  CHECK_EQ(join(waiter), 0);
}

static void* take_lock(void* mutex) { return (void*)(long)pthread_mutex_lock(mutex); }

CASE(robust_mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutex_t robust;
  pthread_mutexattr_init(&attributes);
  CHECK_EQ(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST), 0);
  CHECK_EQ(pthread_mutex_init(&robust, &attributes), 0);
  CHECK_EQ(join(start(take_lock, (long)&robust)), 0);
  CHECK_EQ(pthread_mutex_trylock(&robust), EOWNERDEAD);
  CHECK_EQ(pthread_mutex_consistent(&robust), 0);
  CHECK_EQ(pthread_mutex_unlock(&robust), 0);
}

static sem_t ready;
static volatile int cleaned;

static void clean(void* unused) { cleaned++; }

static void* await_cancellation(void* spinning) {
  pthread_cleanup_push(clean, NULL);
  // NOLINTNEXTLINE(bugprone-posix-return)
  if (spinning) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  sem_post(&ready);
  while (!cleaned) {
    if (!spinning) pause();
  }
  pthread_cleanup_pop(0);
  return NULL;
}

CASE(cancellation) {
  sem_init(&ready, 0, 0);
  for (int spinning = 0; spinning < 2; spinning++) {
    cleaned = 0;
    const pthread_t thread = start(await_cancellation, spinning);
    sem_wait(&ready);
    usleep(2000);
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK_EQ(join(thread), PTHREAD_CANCELED);
    CHECK_EQ(cleaned, 1);
  }
}

static __thread volatile int received;

static void receive(int number) { received++; }

static void* await_two_signals(void* unused) {
  sigset_t none;
  sigemptyset(&none);
  while (received < 2) sigsuspend(&none);
  return NULL;
}

CASE(a_signal_goes_to_the_thread_that_allows_it) {
  sigset_t both;
  sigemptyset(&both);
  sigaddset(&both, SIGUSR1);
  sigaddset(&both, SIGUSR2);
  signal(SIGUSR1, receive);
  signal(SIGUSR2, receive);
  pthread_sigmask(SIG_BLOCK, &both, NULL);
  const pthread_t thread = start(await_two_signals, 0);
  CHECK_EQ(pthread_kill(thread, SIGUSR1), 0);
  CHECK_OK(kill(getpid(), SIGUSR2));
  join(thread);
  pthread_sigmask(SIG_UNBLOCK, &both, NULL);
  CHECK_EQ(received, 0);
}

static void* give_back(void* value) { return value; }

CASE(many_threads) {
  pthread_t threads[60];
  for (int i = 0; i < 60; i++) threads[i] = start(give_back, i);
  for (int i = 0; i < 60; i++) CHECK_EQ(join(threads[i]), i);
}

static void* join_and_exit(void* thread) {
  if (thread) join((pthread_t)thread);
  _exit(7);
}

static void exit_from_another_thread(void) {
  start(join_and_exit, 0);
  pause();
}

static void first_thread_leaves_early(void) {
  start(join_and_exit, (long)pthread_self());
  pthread_exit(NULL);
}

CASE(ending_a_process_with_threads) {
  CHECK_EQ(ending_of(start_child(exit_from_another_thread)), 7);
  CHECK_EQ(ending_of(start_child(first_thread_leaves_early)), 7);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
