// The sound ways to a sensitive call that a call graph does not show at first sight.
#include "check.h"
//
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define APART __attribute__((noinline))

static char page[4096] __attribute__((aligned(65536)));
static volatile int unknown = 2, calls;

APART static void protect(int protection) {
  CHECK_OK(mprotect(page, sizeof page, protection));
  ++calls;
}

CASE(wrapper_through_a_pointer) {
  int (*volatile wrapper)(void*, size_t, int) = mprotect;
  CHECK_OK(wrapper(page, sizeof page, PROT_READ));
}

int (*table[])(int, mode_t) = {NULL, NULL, fchmod};
CASE(wrapper_in_a_table) { CHECK_FAILS(table[unknown](-1, 0), EBADF); }

APART static int odd(int depth);
APART static int even(int depth) { return depth ? odd(depth - 1) : mprotect(page, 1, PROT_READ); }
APART static int odd(int depth) { return depth ? even(depth - 1) : mprotect(page, 1, PROT_NONE); }
CASE(tail_calls_in_a_circle) { CHECK_OK(even(unknown) | even(unknown + 1)); }

APART static int recurse(int depth) {
  volatile char* room = alloca(depth % 50 + 1);
  room[0] = 1;
  return depth == 0 ? (protect(PROT_READ), 0) : recurse(depth - 1) + room[0];
}
CASE(deep_frames_of_any_size) { CHECK_EQ(recurse(1000 * unknown), 2000); }

APART static void by_switch(int kind) {
  int protection = PROT_READ;
  switch (kind) {
    case 0: calls += 3; break;
    case 1: protection = PROT_NONE;  // fall through
    case 2: CHECK_OK(mprotect(page, 1, protection)); break;
    case 3: calls *= 5; break;
    case 4: protection = PROT_WRITE;  // fall through
    case 5: protect(protection); break;
    case 6: calls ^= 9; break;
    case 7: calls -= 7; break;
    default: break;
  }
}
CASE(cases_that_run_on) {
  for (int kind = unknown - 2; kind < 9; ++kind) by_switch(kind);
}

APART static long by_number(int kind) {
  long number = SYS_getsid;
  if (kind == 1) number = SYS_fchmod;
  if (kind == 2) number = SYS_listen;
  return syscall(number, -1, 0);
}
CASE(one_of_several_numbers) {
  for (int kind = unknown - 2; kind < 3; ++kind) CHECK_EQ(by_number(kind), -1);
}

APART static void by_list(int count, ...) {
  va_list list;
  va_start(list, count);
  while (count-- > 0) protect(va_arg(list, int));
  va_end(list);
}
CASE(variadic) { by_list(7, 0, 1, 3, 0, 1, 3, 1); }

static jmp_buf landing;
APART static void leave(void) { longjmp(landing, 1); }
APART static void around_setjmp(int first) {
  volatile int protection = first;
  setjmp(landing);
  CHECK_OK(mprotect(page, 1, protection));
  if (protection != first) return;
  protection = PROT_READ;
  leave();
}
CASE(a_variable_that_changes_before_longjmp) { around_setjmp(PROT_NONE); }

static int compare(const void* first, const void* second) {
  protect(PROT_READ);
  return *(const int*)first - *(const int*)second;
}
CASE(callback) {
  int numbers[] = {2, 1};
  qsort(numbers, 2, sizeof *numbers, compare);
}

static void on_signal(int number) { protect(number == SIGUSR1 ? PROT_READ : PROT_NONE); }
CASE(handler_on_another_stack) {
  static char stack[1 << 16];
  CHECK_OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
  CHECK_OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
                     NULL));
  const int before = calls;
  CHECK_OK(raise(SIGUSR1));
  CHECK_EQ(calls, before + 1);
}

static void* in_thread(void* nothing) {
  protect(PROT_READ);
  CHECK_OK(setgid(getgid()));  // which every thread must then make too
  return nothing;
}
CASE(thread) {
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, in_thread, NULL), 0);
  CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void at_exit(void) { protect(PROT_READ); }
CASE(after_main) { CHECK_OK(atexit(at_exit)); }

int main(int argc, char** argv) { return run_cases(argc, argv); }
