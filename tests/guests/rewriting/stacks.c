// Uses stacks in every way that a shadow stack with a top pointer must follow.
#include "check.h"
// After check.h, which asks for the GNU interfaces.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#define SEPARATE __attribute__((noipa))

enum { STACK_SIZE = 1 << 17 };

static void nothing(void) {}

// Calls `innermost` below so many frames, and returns their number.
SEPARATE static int descend(int depth, void (*innermost)(void)) {
  if (depth == 0) {
    innermost();
    return 0;
  }
  const volatile int below = descend(depth - 1, innermost);
  return below + 1;
}

static void in_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, body, argument), 0);
  CHECK_EQ(pthread_join(thread, NULL), 0);
}

CASE(deep_recursion) { CHECK_EQ(descend(20000, nothing), 20000); }

static sigjmp_buf way_out;
static void jump_out(void) { siglongjmp(way_out, 1); }

CASE(jumps_without_ever_returning) {
  for (volatile int i = 0; i < 1000; ++i) {
    if (sigsetjmp(way_out, 0) == 0) descend(i % 20, jump_out);
  }
}

SEPARATE static int jump_to_level(int depth, int level) {
  if (depth == 0) jump_out();
  if (depth == level && sigsetjmp(way_out, 0) != 0) return 0;
  const volatile int below = jump_to_level(depth - 1, level);
  return below + 1;
}

CASE(jump_within_recursion) { CHECK_EQ(jump_to_level(9, 4), 5); }

// With a switch in it, nothing says that its last jump leaves the function.
static int (*volatile next_step)(int, int);
SEPARATE static int dispatch(int kind, int count) {
  switch (kind % 7) {
    case 0: count += descend(1, nothing); break;
    case 1: count += 2 * descend(1, nothing) - 1; break;
    case 2: count += descend(2, nothing) / 2; break;
    case 3: count -= descend(3, nothing) - 4; break;
    case 4: count += descend(4, nothing) >> 2; break;
    case 5: count += descend(5, nothing) % 2; break;
    default: ++count;
  }
  return kind == 0 ? count : next_step(kind - 1, count);
}

CASE(indirect_tail_calls) {
  next_step = dispatch;
  CHECK_EQ(dispatch(7000, 0), 7001);
}

static volatile int finished;

static int count_frames(void* unused) {
  (void)unused;
  int wrong = 0;
  for (int i = 0; i < 200; ++i) {
    wrong |= descend(30, nothing) != 30;
    if (i % 20 == 0) syscall(SYS_sched_yield);
  }
  __atomic_add_fetch(&finished, wrong ? 100 : 1, __ATOMIC_SEQ_CST);
  return 0;
}

#ifdef __GLIBC__
// In a process of its own, since these threads share their parent's thread pointer. It comes
// before any other thread: qemu-user 7.2 fails if one is still ending at the fork.
static void clone_threads(void) {
  enum { THREADS = 3 };
  static char stacks[THREADS][STACK_SIZE] __attribute__((aligned(16)));
  const int flags =
      CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
  finished = 0;
  for (int i = 0; i < THREADS; ++i)
    CHECK_OK(clone(count_frames, stacks[i] + STACK_SIZE, flags, NULL));
  count_frames(NULL);
  while (finished <= THREADS) sched_yield();
  CHECK_EQ(finished, THREADS + 1);
}

CASE(raw_clone) { CHECK_EQ(ending_of(start_child(clone_threads)), 0); }
#endif

#ifdef __GLIBC__
enum { COROUTINES = 6, TURNS = 5 };
static struct coroutine {
  ucontext_t own, resumer;
  int turns;
  char stack[STACK_SIZE];
} coroutines[COROUTINES], *running;

static void yield(void) { CHECK_OK(swapcontext(&running->own, &running->resumer)); }

static void take_turns(void) {
  for (int turn = 0; turn < TURNS; ++turn) running->turns += descend(turn + 1, yield) == turn + 1;
}

static void* resume(void* coroutine) {
  running = coroutine;
  CHECK_OK(swapcontext(&running->resumer, &running->own));
  return NULL;
}

static void run_coroutines(int on_threads) {
  for (struct coroutine* each = coroutines; each < coroutines + COROUTINES; ++each) {
    CHECK_OK(getcontext(&each->own));
    each->own.uc_stack = (stack_t){.ss_sp = each->stack, .ss_size = STACK_SIZE};
    each->own.uc_link = &each->resumer;
    each->turns = 0;
    makecontext(&each->own, take_turns, 0);
  }
  for (int i = 0; i < COROUTINES * (TURNS + 1); ++i) {
    struct coroutine* next = &coroutines[i * 5 % COROUTINES];
    on_threads&& i % 4 != 0 ? in_thread(resume, next) : (void)resume(next);
  }
  for (int i = 0; i < COROUTINES; ++i) CHECK_EQ(coroutines[i].turns, TURNS);
}

CASE(coroutines) { run_coroutines(0); }
CASE(coroutines_on_other_threads) { run_coroutines(1); }
#endif

static void leave_thread(void) { pthread_exit(NULL); }

static void* work(void* leaves) {
  CHECK_EQ(descend(300, nothing), 300);
  __atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST);
  descend(5, leaves ? leave_thread : nothing);
  return NULL;
}

static void churn(int rounds) {
  enum { AT_ONCE = 4 };
  for (int round = 0; round < rounds; ++round) {
    pthread_t threads[AT_ONCE];
    finished = 0;
    for (long i = 0; i < AT_ONCE; ++i) {
      CHECK_EQ(pthread_create(&threads[i], NULL, work, (void*)(i % 2)), 0);
    }
    CHECK_EQ(pthread_detach(threads[0]), 0);
    for (int i = 1; i < AT_ONCE; ++i) CHECK_EQ(pthread_join(threads[i], NULL), 0);
    while (finished < AT_ONCE) sched_yield();
  }
}

CASE(threads_come_and_go) { churn(10); }

static long resident_pages(void) {
  char line[256];
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(fgets(line, sizeof line, file) != NULL);
  fclose(file);
  return strtol(strchr(line, ' '), NULL, 10);
}

// Only a real kernel's figures say anything, so this runs only when it is named.
static void threads_leave_no_memory_behind(void) {
  churn(50);
  const long before = resident_pages();
  churn(500);
  CHECK(resident_pages() - before < 500);
}

// The child leaves frames of the very function that its parent then returns from.
SEPARATE static int lend_stack(int depth) {
  if (depth == 0) _exit(7);
  const pid_t child = depth == 3 ? vfork() : 0;  // NOLINT(bugprone-unsafe-functions)
  const volatile int result = child == 0 ? lend_stack(depth - 1) : child;
  return result;
}

static void fork_and_return(void) {
  const pid_t child = (pid_t)CHECK_OK(fork());
  finished = child == 0 ? -1 : ending_of(child);
}

CASE(children) {
  CHECK_EQ(ending_of(lend_stack(5)), 7);
  CHECK_EQ(descend(10, fork_and_return), 10);
  if (finished == -1) _exit(9);
  CHECK_EQ(finished, 9);
}

// The defense's memory is the one writable mapping of more than 2 GiB. Its bounds are kept as page
// numbers, so that the search does not find its own copies.
struct mapping {
  uintptr_t first_page, end_page;
};
static struct mapping hidden, mappings[256];
static int mapping_count;

static uintptr_t read_page(char** text) {
  char* end = *text + strcspn(*text, "- ");
  end[-3] = 0;
  const uintptr_t page = strtoul(*text, NULL, 16);
  *text = end + 1;
  return page;
}

static void find_mappings(void) {
  char line[512];
  FILE* file = fopen("/proc/self/maps", "r");
  for (mapping_count = 0; fgets(line, sizeof line, file) != NULL;) {
    char* text = line;
    const uintptr_t first_page = read_page(&text);
    const struct mapping mapping = {first_page, read_page(&text)};
    if (strncmp(text, "rw", 2) != 0) continue;
    *(mapping.end_page - first_page > 1 << 19 ? &hidden : &mappings[mapping_count++]) = mapping;
  }
  fclose(file);
}

SEPARATE static int count_pointers(const void* begin, const void* end) {
  int count = 0;
  for (const volatile uintptr_t* word = begin; word < (const uintptr_t*)end; ++word) {
    // Two small numbers side by side can spell such an address. A real one has random bits here.
    if ((uint32_t)*word >> 16 == 0) continue;
    count += (*word >> 12) - hidden.first_page < hidden.end_page - hidden.first_page;
  }
  return count;
}

static char alternate_stack[STACK_SIZE] __attribute__((aligned(16)));
static volatile int signals, pointers_in_frames, leaves_handler;

static void jump_inside(void) {
  sigjmp_buf here;
  if (sigsetjmp(here, 0) == 0) siglongjmp(here, 1);
}

static void on_alarm(int signal, siginfo_t* information, void* context) {
  (void)information;
  if (hidden.end_page != 0) {
    // The frames of this signal, and of any that it interrupted.
    const char* frame = (const char*)((uintptr_t)context & -8UL) - 2048;
    const char* end = alternate_stack + STACK_SIZE;
    if (frame > alternate_stack && frame < end) pointers_in_frames += count_pointers(frame, end);
  }
  CHECK_EQ(descend(3, signals % 2 == 0 ? nothing : jump_inside), 3);
  if (signal == SIGALRM && ++signals % 8 == 0 && leaves_handler) {
    leaves_handler = 0;
    jump_out();
  }
}

// Two timers, so that signals also arrive together, and inside each other's handlers.
static void storm(int flags, int count, long period) {
  const stack_t stack = {.ss_sp = alternate_stack, .ss_size = STACK_SIZE};
  const struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO | flags};
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
  timer_t timer;
  CHECK_OK(sigaltstack(&stack, NULL));
  CHECK_OK(sigaction(SIGALRM, &action, NULL));
  CHECK_OK(sigaction(SIGUSR1, &action, NULL));
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  const struct itimerspec often = {{0, period * 1010}, {0, period * 1010}};
  signals = 0;
  CHECK_OK(timer_settime(timer, 0, &often, NULL));
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, period}, {0, period}}, NULL));
  sigsetjmp(way_out, 1);
  for (leaves_handler = 1; signals < count;) {
    CHECK_EQ(descend(40, nothing), 40);
    CHECK_EQ(descend(2, jump_inside), 2);
  }
  leaves_handler = 0;
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
  CHECK_OK(timer_delete(timer));
}

static int storm_size = 100;
static long storm_period = 1000;

CASE(signal_storm) { storm(0, storm_size, storm_period); }
CASE(signal_storm_on_another_stack) { storm(SA_ONSTACK, storm_size, storm_period); }

// Says how many words lead into the defense's memory, after all kinds of work.
static void search(void) {
  find_mappings();
  CHECK(hidden.end_page != 0);
  storm(SA_ONSTACK, storm_size, storm_period);
  in_thread(work, NULL);  // joined, since a running slow path has pointers on its stack
  descend(6000, find_mappings);
  int count = pointers_in_frames;
  for (const struct mapping* each = mappings; each < mappings + mapping_count; ++each) {
    // Of a large stack, only the top has been used.
    const uintptr_t pages = each->end_page - each->first_page;
    const uintptr_t first_page = pages > 1024 ? each->end_page - 128 : each->first_page;
    count += count_pointers((void*)(first_page << 12), (void*)(each->end_page << 12));
  }
  printf("%d\n", count);
}

int main(int argc, char** argv) {
  // An emulator cannot keep up with the first.
  const int is_fierce = argc > 1 && strcmp(argv[1], "fiercely") == 0;
  if (is_fierce || (argc > 1 && strcmp(argv[1], "often") == 0)) {
    storm_size = is_fierce ? 10000 : 3000;
    storm_period = is_fierce ? 70 : 1000;
    --argc, ++argv;
  }
  if (argc > 1 && strcmp(argv[1], "search") == 0) {
    search();
  } else if (argc > 1 && strcmp(argv[1], "memory") == 0) {
    threads_leave_no_memory_behind();
    puts("ok");
  } else {
    return run_cases(argc, argv);
  }
}
