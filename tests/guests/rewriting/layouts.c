// Checks when and how a randomizing defense changes the layout. Each case suits only some defenses.
#include "layouts.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/time.h>
#include <time.h>

static int loop[2];

static void output_then_input(void) {
  char byte = 0;
  if (loop[1] == 0) CHECK_OK(pipe(loop));
  CHECK_EQ(write(loop[1], &byte, 1), 1);
  CHECK_EQ(read(loop[0], &byte, 1), 1);
}

static void sleep_for(long milliseconds) {
  CHECK_OK(nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL));
}

static uintptr_t parents_layout;
static void compare_with_parent(void) { _exit(layout() != parents_layout); }

// Prints which events change the layout.
CASE(triggers) {
  const uintptr_t at_start = layout();
  output_then_input();
  parents_layout = layout();
  const int by_fork = status_of_child(compare_with_parent) != 0;
  const uintptr_t after_fork = layout();
  sleep_for(300);
  const uintptr_t after_sleep = layout();
  CHECK_EQ(WTERMSIG(status_of_child(crash)), SIGSEGV);
  const uintptr_t after_crash = layout();
  printf("%s%s%s%s%s", parents_layout != at_start ? "io " : "", by_fork ? "fork " : "",
         after_fork != parents_layout ? "exit " : "", after_sleep != after_fork ? "time " : "",
         after_crash != after_sleep ? "crash " : "");
  fflush(stdout);
}

static volatile int finished;
static long mix(long value) { return (value * 31) ^ (long)((unsigned long)value >> 7); }
static long (*volatile mixer)(long) = mix;

__attribute__((noinline)) static long descend(long value, int depth) {
  switch (depth % 5) {
    case 0: return depth == 0 ? value : descend(mixer(value), depth - 1) ^ 1;
    case 1: return descend(value & 0xffffff, depth - 1) ^ 2;
    case 2: return mixer(descend(value ^ 77, depth - 1) & 0xffffff);
    case 3: return descend((value & 0xffffff) * 3, depth - 1) ^ 3;
    default: return descend(~value & 0xffffff, depth - 1) ^ 4;
  }
}

static void* compute(void* blocks_signals) {
  sigset_t all, seen;
  sigfillset(&all);
  if (blocks_signals) pthread_sigmask(SIG_BLOCK, &all, NULL);
  const long expected = descend(12345, 40);
  while (!finished) CHECK_EQ(descend(12345, 40), expected);
  pthread_sigmask(SIG_BLOCK, NULL, &seen);
  for (int signal = 10; signal < SIGSTOP; signal++)
    CHECK_EQ(sigismember(&seen, signal), !!blocks_signals);
  CHECK_EQ(sigismember(&seen, SIGURG), !!blocks_signals);
  return NULL;
}

static void* spin(void* unused) {
  while (!finished) {
  }
  return unused;
}

static void* doze(void* unused) {
  while (!finished) {
    sigset_t none;
    sigemptyset(&none);
    CHECK_EQ(ppoll(NULL, 0, &(struct timespec){0, 3000000}, &none), 0);
    CHECK_EQ(pselect(0, NULL, NULL, NULL, &(struct timespec){0, 3000000}, &none), 0);
    CHECK_EQ(poll(NULL, 0, 2), 0);
    sleep_for(1);
  }
  return unused;
}

CASE(threads_follow) {
  enum { CHANGES = 6, THREADS = 4 };
  void* (*const work[THREADS])(void*) = {compute, compute, spin, doze};
  pthread_t threads[THREADS];
  finished = 0;
  for (long i = 0; i < THREADS; i++)
    CHECK_EQ(pthread_create(&threads[i], NULL, work[i], (void*)i), 0);
  uintptr_t last = layout();
  for (int changes = 0; changes < CHANGES;) {
    output_then_input();
    status_of_child(crash);
    const uintptr_t now = layout();
    changes += now != last;
    last = now;
  }
  finished = 1;
  for (int i = 0; i < THREADS; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

CASE(a_wait_under_its_own_mask_is_not_cut_short) {
  sigset_t none;
  sigemptyset(&none);
  CHECK_EQ(ppoll(NULL, 0, &(struct timespec){0, 30000000}, &none), 0);
  CHECK_EQ(pselect(0, NULL, NULL, NULL, &(struct timespec){0, 30000000}, &none), 0);
}

// The sibling makes no system call while the crash happens.
CASE(relatives_share_the_new_layout) {
  struct {
    volatile int step;
    struct mapping seen;
  }* shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const uintptr_t before = layout();
  const pid_t sibling = CHECK_OK(fork());
  if (sibling == 0) {
    for (shared->step = 1; shared->step == 1;) descend(1, 20);
    shared->seen = bodies();
    _exit(0);
  }
  while (shared->step == 0) sleep_for(1);
  status_of_child(crash);
  const struct mapping own = bodies();
  sleep_for(50);
  shared->step = 2;
  CHECK_EQ(waitpid(sibling, NULL, 0), sibling);
  CHECK(own.not_begin != before);
  CHECK_EQ(shared->seen.not_begin, own.not_begin);
  CHECK_EQ(own.access[3], 's');
  CHECK_EQ(shared->seen.inode, own.inode);
}

static void crash_unseen(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  crash();
}

CASE(a_crash_that_no_handler_sees) {
  const uintptr_t before = layout();
  CHECK_EQ(WTERMSIG(status_of_child(crash_unseen)), SIGSEGV);
  CHECK(layout() != before);
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

static int can_read(uintptr_t address) {
  signal(SIGSEGV, recover);
  const int faulted = sigsetjmp(recovery, 1);
  if (!faulted) (void)*(const volatile char*)address;
  signal(SIGSEGV, SIG_DFL);
  return !faulted;
}

CASE(siglongjmp_without_a_signal) {
  if (sigsetjmp(recovery, 1) == 0) recover(1);
}

CASE(code_is_unreadable) {
  CHECK(!can_read(~layout() + 8));
  CHECK(!can_read((uintptr_t)qsort));
}

CASE(a_read_of_code_changes_the_layout) {
  const uintptr_t before = layout();
  can_read(~before);
  CHECK(layout() != before);
}

static struct mapping moved, hidden, mappings[512];
static volatile int ticks;

// The runtime's own mappings have no name, and lie far from the program and its stack.
static int is_hidden(const struct mapping* mapping) {
  return !mapping->is_named && mapping->access[1] == 'w' &&
         mapping->not_begin - mapping->not_end > 1UL << 32;
}

static void search(const uintptr_t* begin, const uintptr_t* end) {
  for (const volatile uintptr_t* word = begin; word < end; word++) {
    if (!is_inside(&moved, *word) && !is_inside(&hidden, *word)) continue;
    dprintf(2, "found %#lx, at word %td\n", *word, word - begin);
    _exit(1);
  }
}

__attribute__((noinline)) static void search_stack(int signal) {
  const uintptr_t* here = __builtin_frame_address(0);
  search(here - 1024, here + 1024);
  ticks += signal != 0;
}

extern uintptr_t __bss_start[], _end[];  // NOLINT(bugprone-reserved-identifier)

CASE(memory_holds_no_secret) {
  status_of_child(crash);
  moved = bodies();
  for (int i = read_mappings(mappings); i-- > 0;) {
    if (is_hidden(&mappings[i])) hidden = mappings[i];
  }
  CHECK(is_hidden(&hidden));
  volatile char room[16384];
  room[0] = 0;
  search_stack(room[0]);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = search_stack}, NULL);
  while (ticks < 200) {
    const int last = ticks;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + ticks}}, NULL);
    while (ticks == last) descend(getppid(), 10 * (ticks % 4));
    search_stack(0);
  }
  search((uintptr_t*)((uintptr_t)__bss_start & -8), _end);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
