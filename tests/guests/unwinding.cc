// Unwinding: exceptions, backtraces and contexts, also through the frame of a signal handler.
#include "check.h"
//
#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>

#include <csignal>
#include <stdexcept>

namespace {

int destroyed;

struct Counted {
  ~Counted() { destroyed++; }
};

[[gnu::noinline]] void throw_from(int depth) {
  const Counted counted;
  if (depth == 0) throw std::runtime_error("thrown");
  throw_from(depth - 1);
}

CASE(exception) {
  destroyed = 0;
  try {
    throw_from(10);
  } catch (const std::exception& error) {
    destroyed += 100 * strlen(error.what());
  }
  CHECK_EQ(destroyed, 611);
}

void* frames[32];
int frame_count;

// NOLINTNEXTLINE(bugprone-signal-handler)
void take_backtrace(int) { frame_count = backtrace(frames, 32); }

CASE(backtrace_through_a_signal_frame) {
  signal(SIGUSR1, take_backtrace);
  raise(SIGUSR1);
  int found = 0;
  for (int i = 0; i < frame_count; i++) found += frames[i] == __builtin_return_address(0);
  CHECK_EQ(found, 1);
}

void* leave_early(void*) {
  const Counted counted;
  pthread_exit(nullptr);
}

CASE(a_thread_exit_runs_destructors) {
  pthread_t thread;
  destroyed = 0;
  CHECK_EQ(pthread_create(&thread, nullptr, leave_early, nullptr), 0);
  CHECK_EQ(pthread_join(thread, nullptr), 0);
  CHECK_EQ(destroyed, 1);
}

ucontext_t caller, coroutine;
int yielded;

void count_up() {
  for (yielded = 1; yielded < 4; yielded++) swapcontext(&coroutine, &caller);
}

CASE(coroutine) {
  static char stack[65536];
  CHECK_OK(getcontext(&coroutine));
  coroutine.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, count_up, 0);
  for (int expected = 1; expected <= 4; expected++) {
    CHECK_OK(swapcontext(&caller, &coroutine));
    CHECK_EQ(yielded, expected);
  }
}

}  // namespace

int main(int argc, char** argv) { return run_cases(argc, argv); }
