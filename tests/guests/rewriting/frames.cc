// Uses its stack in the ways that a larger frame could upset. The functions named `covered_` must
// all get a canary, so that the checks mean something.
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include <exception>

#define SEPARATE extern "C" __attribute__((noipa))
#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
#define EIGHT long a, long b, long c, long d, long e, long f, long g, long h
#define ONE_TO_EIGHT 1, 2, 3, 4, 5, 6, 7, 8

SEPARATE long same(long value) { return value; }
SEPARATE void touch(void*) {}

SEPARATE long covered_arguments(EIGHT, char i, short j, int k, long l) {
  return same(a + b + c + d + e + f) + g * h + same(i) * 100 + j * 1000L + k * 10000L + l * 100000;
}

SEPARATE long covered_tail_call(EIGHT, char i, short j, int k, long l) {
  return covered_arguments(same(a), b, c, d, e, f, h, g, i, j, static_cast<int>(l), k);
}

SEPARATE long covered_array(EIGHT, long size) {
  char array[size];  // NOLINT
  touch(array);
  return same(a + b + c + d + e + f + g + h) + size;
}

SEPARATE long covered_switch(long choice) {
  const long first = same(choice);
  switch (first) {
    case 0: return same(5) + first;
    case 1: return same(7) * 3;
    case 2: return same(first) - 9;
    case 3: return same(same(4));
    case 4: return same(1) << first;
    case 5: return same(8) ^ first;
    default: return -1;
  }
}

SEPARATE long variadic(int count, ...) {
  va_list list;
  va_start(list, count);
  long sum = 0;
  while (count-- > 0) sum = sum * 2 + va_arg(list, long);
  va_end(list);
  return sum;
}

struct Large {
  long words[12];
};
SEPARATE long indexed(Large large, long from_two) { return same(1) + large.words[from_two - 2]; }
SEPARATE long pointed_at(EIGHT, long last) {
  long* volatile pointer = &last;
  return same(a + b + c + d + e + f + g + h) + *pointer;
}

struct Thrown : std::exception {
  explicit Thrown(long value) : value(value) {}
  long value;
};

static volatile int destroyed;
struct Counted {
  ~Counted() { destroyed = destroyed + 1; }
};

SEPARATE void covered_thrower(long value) {
  const Counted counted;
  if (same(value) != 0) throw Thrown(value);
}

SEPARATE long covered_catcher(EIGHT, long last) {
  try {
    covered_thrower(a + b + c + d + e + f + g + h);
  } catch (const Thrown& thrown) {
    return thrown.value + last;
  }
  return 0;
}

SEPARATE void* covered_sleeper(void*) {
  const Counted counted;
  while (same(1) != 0) pause();
  return nullptr;
}

static jmp_buf escape;
SEPARATE long covered_jumper(long depth) {
  if (depth == 0) longjmp(escape, 1);
  return same(depth > 0 ? covered_jumper(depth - 1) : 0) + 1;
}

static long from_context;
SEPARATE void covered_context(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
  from_context = same(a + b + c + d + e + f + g + h) * i;
}

// Wherever the signal strikes, the way up must lead through the spinner's caller.
static void* volatile wanted;
static volatile int samples, misses;
SEPARATE void covered_handler(int) {
  void* trace[32];
  bool found = wanted == nullptr;
  for (int i = backtrace(trace, 32); i-- > 0;) found |= trace[i] == wanted;
  misses = misses + (found ? 0 : 1);
  samples = samples + 1;
}

SEPARATE void covered_spinner() {
  wanted = __builtin_return_address(0);
  while (samples < 150) covered_tail_call(ONE_TO_EIGHT, 1, 2, 3, 4);
  wanted = nullptr;
}

static void interrupt() {
  static char stack[1 << 17];
  const stack_t alternate{stack, 0, sizeof stack};
  struct sigaction action{};
  action.sa_handler = covered_handler;
  action.sa_flags = SA_ONSTACK;
  EXPECT(sigaltstack(&alternate, nullptr) == 0 && sigaction(SIGALRM, &action, nullptr) == 0);
  raise(SIGALRM);
  const itimerval often{{0, 997}, {0, 997}}, never{};
  setitimer(ITIMER_REAL, &often, nullptr);
  covered_spinner();
  setitimer(ITIMER_REAL, &never, nullptr);
  EXPECT(misses == 0);
}

static void switch_contexts() {
  static char stack[1 << 16];
  static ucontext_t here, there;
  getcontext(&there);
  there.uc_stack = {stack, 0, sizeof stack};
  there.uc_link = &here;
  makecontext(&there, reinterpret_cast<void (*)()>(covered_context), 9, ONE_TO_EIGHT, 10);
  swapcontext(&here, &there);
  EXPECT(from_context == 360);
}

int main(int argc, char**) {
  EXPECT(covered_arguments(ONE_TO_EIGHT, 1, 2, 3, 4) == 432177);
  EXPECT(covered_tail_call(ONE_TO_EIGHT, 1, 2, 3, 4) == 342177);
  EXPECT(covered_array(ONE_TO_EIGHT, 1000) == 1036);
  const long cases[] = {5, 21, -7, 4, 16, 13, -1};
  for (long i = 0; i < 7; i++) EXPECT(covered_switch(i) == cases[i]);
  EXPECT(variadic(10, 1L, 0L, 0L, 0L, 0L, 0L, 1L, 0L, 1L, 1L) == 523);
  EXPECT(indexed({{ONE_TO_EIGHT}}, 7) == 7);
  EXPECT(pointed_at(ONE_TO_EIGHT, 100) == 136);
  EXPECT(covered_catcher(ONE_TO_EIGHT, 100) == 136 && destroyed == 1);
  if (setjmp(escape) == 0) EXPECT(covered_jumper(5) < 0);

  pthread_t thread;
  EXPECT(pthread_create(&thread, nullptr, covered_sleeper, nullptr) == 0);
  usleep(10000);
  EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, nullptr) == 0 && destroyed == 2);
  switch_contexts();
  if (argc == 1) interrupt();
  puts("ok");
}
