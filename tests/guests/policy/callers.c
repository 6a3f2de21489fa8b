// Makes sensitive calls from every kind of frame, and by every way in which a function is entered.
// None of it is an attack, so no policy may stop it.
#include "check.h"
// The rest come after check.h, which chooses the features.
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#define APART __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum { PAGE = 65536 };
static volatile int made, one = 1;

APART static int sensitive(void) {
  char* page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED);
  CHECK_OK(mprotect(page, PAGE, PROT_READ));
  CHECK_OK(munmap(page, PAGE));
  return ++made;
}

APART static void with_alloca(int size) {
  if (size > 1) KEEP(alloca(size));
  sensitive();
  KEEP(size);
}

APART static void with_arrays(int size) {
  for (int i = 1; i < 3; i++) {
    char array[size * i];
    KEEP(array);
    with_alloca(size);
  }
  sensitive();
  KEEP(size);
}

APART static void with_large_frame(void) {
  char large[70000];
  KEEP(large);
  with_arrays(100 * one);
  KEEP(large);
}

APART static void with_aligned_frame(int size) {
  _Alignas(256) char aligned[256];
  KEEP(aligned);
  with_large_frame();
  KEEP(alloca(size));
  sensitive();
  KEEP(aligned);
}

APART static long with_many(int count, ...) {
  va_list list;
  va_start(list, count);
  long sum = 0;
  while (count-- > 0) sum += va_arg(list, int) + (sensitive() == 0);
  va_end(list);
  return sum;
}

CASE(frames) {
  with_aligned_frame(64 * one);
  with_alloca(one);
  CHECK_EQ(with_many(11, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), 66);
}

APART static int late_frame(int choice) {
  if (choice == 0) return 0;
  if (__builtin_expect(choice == 2, 0)) return sensitive() + sensitive() + choice;
  return sensitive() + 1;
}

__attribute__((cold)) APART static void rarely(void) { KEEP(sensitive()); }

APART static int with_cold_part(int choice) {
  const int first = sensitive();
  if (choice == 1) {
    rarely();
    KEEP(sensitive());
  }
  return first + sensitive();
}

APART static int by_table(int choice) {
  switch (choice) {
    case 0: return 7;
    case 1: return sensitive();
    case 2: return late_frame(choice) + 2;
    case 3: return with_cold_part(one) * 3;
    case 4: with_alloca(choice); return 4;
    case 5: return late_frame(one);
    case 6: return sensitive() - choice;
    default: abort();
  }
}

APART static void by_labels(void) {
  static const void* const labels[] = {&&first, &&second, &&last};
  const void* const* volatile next = labels;
  goto** next++;
second:
  KEEP(late_frame(one));
  goto** next++;
first:
  KEEP(sensitive());
  goto** next++;
last:
  KEEP(sensitive());
}

CASE(branches) {
  for (int choice = 0; choice < 7 * one; choice++) KEEP(by_table(choice));
  by_labels();
}

static int odd(int depth);
APART static int even(int depth) { return depth == 0 ? sensitive() : odd(depth - 1); }
APART static int odd(int depth) { return depth == 0 ? sensitive() : even(depth - 1); }
static int (*volatile pointer)(int) = even;
APART static int through_pointer(int depth) { return pointer(depth); }

APART static int deep(int depth) {
  const int result = depth == 0 ? sensitive() : deep(depth - 1);
  KEEP(result);
  return result;
}

CASE(tail_calls_and_recursion) {
  KEEP(odd(5 * one));
  KEEP(through_pointer(4 * one));
  KEEP(deep(3000 * one));
}

APART static int protect(void* page, int protection) { return mprotect(page, PAGE, protection); }
APART static int protect_more(void* page, int protection) {
  return protect(page, one ? protection | PROT_READ : protection);
}

CASE(constants_and_variables) {
  void* (*volatile map)(void*, size_t, int, int, int, off_t) = mmap;
  char* page = map(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_OK(protect(page, PROT_READ));
  CHECK_OK(protect(page, one ? PROT_NONE : PROT_READ));
  CHECK_OK(protect_more(page, PROT_WRITE));
  for (int protection = 0; protection < 4; protection++) CHECK_OK(protect(page, protection));
  CHECK_OK(syscall(SYS_mprotect, page, PAGE, PROT_READ));
  const volatile long number = SYS_mprotect;
  CHECK_OK(syscall(number, page, PAGE, PROT_NONE));
  CHECK(mremap(page, PAGE, 2L * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);

  const int file = (int)CHECK_OK(open("file", O_CREAT | O_WRONLY, 0600));
  CHECK_OK(fchmod(file, 0640));
  CHECK_OK(chmod("file", 0600));
  CHECK_OK(close(file) | unlink("file"));
  CHECK_OK(close((int)CHECK_OK(socket(AF_UNIX, SOCK_STREAM, 0))));
}

static int compare(const void* a, const void* b) {
  sensitive();
  return *(const int*)a - *(const int*)b;
}
static void nothing_but_sensitive(void) { sensitive(); }
__attribute__((constructor)) static void before_main(void) { sensitive(); }
__attribute__((destructor)) static void after_main(void) { sensitive(); }

CASE(callbacks) {
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare);
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  CHECK_EQ(pthread_once(&once, nothing_but_sensitive), 0);
  CHECK_EQ(atexit(nothing_but_sensitive), 0);
  CHECK_EQ(pthread_atfork(nothing_but_sensitive, nothing_but_sensitive, nothing_but_sensitive), 0);
  CHECK_EQ(ending_of(start_child(nothing_but_sensitive)), 0);
}

static sigjmp_buf landing;

static void on_signal(int number) {
  if (number == SIGUSR1) raise(SIGUSR2);
  if (number == SIGSEGV) {
    sensitive();
    siglongjmp(landing, 1);
  }
  sensitive();
}

APART static void leave_from(int depth) {
  if (depth == 0) siglongjmp(landing, 1);
  if (depth > 0) leave_from(depth - 1);
  KEEP(depth);
}

CASE(signals_and_longjmp) {
  static char stack[1 << 17];
  CHECK_OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
  for (volatile int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
    CHECK_OK(sigaction(SIGUSR1, &action, NULL) | sigaction(SIGUSR2, &action, NULL));
    CHECK_OK(sigaction(SIGSEGV, &action, NULL));
    const int before = made;
    raise(SIGUSR1);
    if (!sigsetjmp(landing, 1)) *(volatile int*)(long)one = 0;
    if (!sigsetjmp(landing, 1)) leave_from(3 * one);
    CHECK_EQ(sensitive(), before + 4);
  }
  signal(SIGSEGV, SIG_DFL);
}

static void at_threads_end(void* unused) {
  KEEP(unused);
  sensitive();
}

static void* in_thread(void* ending) {
  static pthread_key_t key;
  CHECK_EQ(pthread_key_create(&key, at_threads_end), 0);
  CHECK_EQ(pthread_setspecific(key, &key), 0);
  pthread_cleanup_push(at_threads_end, NULL);
  with_aligned_frame(one);
  if (ending == (void*)1) pthread_exit(NULL);
  if (ending == (void*)2) {
    pthread_cancel(pthread_self());
    pthread_testcancel();
  }
  pthread_cleanup_pop(1);
  return NULL;
}

CASE(threads) {
  for (long ending = 0; ending < 3; ending++) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, in_thread, (void*)ending), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
  }
}

static int in_clone(void* unused) {
  KEEP(unused);
  return sensitive() == 0;
}

CASE(processes) {
  static _Alignas(16) char stack[1 << 17];
  CHECK_EQ(ending_of(clone(in_clone, stack + sizeof stack, SIGCHLD, NULL)), 0);
  char* const command[] = {"missing", NULL};
  pid_t child = vfork();  // NOLINT
  if (child == 0) {
    execv("./missing", command);
    _exit(3);
  }
  CHECK_EQ(ending_of(child), 3);
  if (posix_spawn(&child, "./missing", NULL, NULL, command, environ) == 0) {
    CHECK_EQ(ending_of(child), 127);
  }
  CHECK_OK(setgid(getgid()) | setuid(getuid()));
}

#ifdef __GLIBC__
static ucontext_t outer, inner, last;

static void in_context(int turns) {
  while (turns-- > 0) {
    sensitive();
    CHECK_OK(swapcontext(&inner, &outer));
  }
  sensitive();
}

static void make(ucontext_t* context, ucontext_t* next, char* stack, int turns) {
  CHECK_OK(getcontext(context));
  context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = PAGE};
  context->uc_link = next;
  makecontext(context, (void (*)(void))in_context, 1, turns);
}

static _Alignas(16) char stacks[2][PAGE];

// With no context to go on to, the process exits, and runs its handlers from there.
static void end_in_context(void) {
  make(&last, NULL, stacks[1], 0);
  setcontext(&last);
}

CASE(contexts) {
  const int before = made;
  make(&inner, &outer, stacks[0], 2);
  for (int turn = 0; turn < 3; turn++) CHECK_OK(swapcontext(&outer, &inner));
  CHECK_EQ(sensitive(), before + 4);
  CHECK_EQ(ending_of(start_child(end_in_context)), 0);
}
#endif

int main(int argc, char** argv) { return run_cases(argc, argv); }
