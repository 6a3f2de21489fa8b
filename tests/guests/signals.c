// Sending, blocking, queueing and handling signals, and what they do to a waiting call.
#include "check.h"
//
#include <fenv.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

static volatile int order[80], count;
static siginfo_t last;
static sigset_t mask_in_handler;

static void record(int number, siginfo_t* info, void* context) {
  order[count++] = number;
  last = *info;
  sigprocmask(SIG_BLOCK, NULL, &mask_in_handler);
}

static void handle(int number, int flags, void (*handler)(int, siginfo_t*, void*)) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  CHECK_OK(sigaction(number, &action, NULL));
  count = 0;
}

static sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

static void mask(int how, int number) {
  const sigset_t set = only(number);
  CHECK_OK(sigprocmask(how, &set, NULL));
}

static int is_blocked(int number) {
  sigset_t set;
  sigprocmask(SIG_BLOCK, NULL, &set);
  return sigismember(&set, number);
}

static void handle_every_signal(int last_number) {
  for (int number = 1; number <= last_number; number++) {
    const int reserved_by_libc = number > SIGSYS && number < SIGRTMIN;
    if (number == SIGKILL || number == SIGSTOP || reserved_by_libc) continue;
    handle(number, 0, record);
    CHECK_OK(kill(getpid(), number));
    CHECK_EQ(count, 1);
    CHECK_EQ(last.si_signo, number);
    CHECK_EQ(last.si_code, SI_USER);
    CHECK_EQ(last.si_pid, getpid());
    CHECK_EQ(last.si_uid, getuid());
    signal(number, SIG_DFL);
  }
}

CASE(signals_1_to_62) { handle_every_signal(62); }
CASE(signals_1_to_64) { handle_every_signal(64); }

CASE(bad_arguments) {
  const struct sigaction ignore = {.sa_handler = SIG_IGN};
  CHECK_FAILS(sigaction(SIGKILL, &ignore, NULL), EINVAL);
  CHECK_FAILS(kill(getpid(), 65), EINVAL);
  CHECK_FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, NULL, 4), EINVAL);
  CHECK_FAILS(sigaltstack(&(stack_t){.ss_sp = &last, .ss_size = 100}, NULL), ENOMEM);
}

CASE(blocked_signals_wait_and_merge) {
  handle(SIGUSR1, 0, record);
  mask(SIG_BLOCK, SIGUSR1);
  raise(SIGUSR1);
  raise(SIGUSR1);
  CHECK_EQ(count, 0);
  mask(SIG_UNBLOCK, SIGUSR1);
  CHECK_EQ(count, 1);
  CHECK_EQ(last.si_code, SI_TKILL);
}

CASE(ignoring_drops_what_is_pending) {
  sigset_t pending;
  mask(SIG_BLOCK, SIGUSR1);
  raise(SIGUSR1);
  CHECK_OK(sigpending(&pending));
  CHECK(sigismember(&pending, SIGUSR1));
  signal(SIGUSR1, SIG_IGN);
  CHECK_OK(sigpending(&pending));
  CHECK(!sigismember(&pending, SIGUSR1));
  mask(SIG_UNBLOCK, SIGUSR1);
}

static void record_value(int number, siginfo_t* info, void* context) {
  CHECK_EQ(info->si_code, SI_QUEUE);
  order[count++] = info->si_value.sival_int;
}

CASE(real_time_signals_queue_in_order) {
  handle(SIGRTMIN + 1, 0, record_value);
  mask(SIG_BLOCK, SIGRTMIN + 1);
  for (int i = 0; i < 20; i++) CHECK_OK(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){i}));
  mask(SIG_UNBLOCK, SIGRTMIN + 1);
  CHECK_EQ(count, 20);
  for (int i = 0; i < 20; i++) CHECK_EQ(order[i], i);
}

CASE(the_mask_of_a_handler) {
  const struct sigaction action = {
      .sa_sigaction = record, .sa_flags = SA_SIGINFO, .sa_mask = only(SIGUSR2)};
  CHECK_OK(sigaction(SIGUSR1, &action, NULL));
  raise(SIGUSR1);
  CHECK(sigismember(&mask_in_handler, SIGUSR1));
  CHECK(sigismember(&mask_in_handler, SIGUSR2));
  CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}

CASE(once_and_not_deferred) {
  handle(SIGUSR1, SA_RESETHAND | SA_NODEFER, record);
  raise(SIGUSR1);
  CHECK(!sigismember(&mask_in_handler, SIGUSR1));
  CHECK_EQ(signal(SIGUSR1, SIG_DFL), SIG_DFL);
}

static void nest(int number, siginfo_t* info, void* context) {
  raise(SIGUSR2);
  order[count++] = number;
  sigaddset(&((ucontext_t*)context)->uc_sigmask, SIGTERM);
  fesetround(FE_UPWARD);
}

CASE(nesting_and_returning) {
  handle(SIGUSR1, 0, nest);
  handle(SIGUSR2, 0, record);
  raise(SIGUSR1);
  CHECK_EQ(order[0] * 100 + order[1], SIGUSR2 * 100 + SIGUSR1);
  CHECK_EQ(fegetround(), FE_TONEAREST);
  CHECK(is_blocked(SIGTERM));
  mask(SIG_UNBLOCK, SIGTERM);
}

static char alternate[65536];

static void check_stack(int number, siginfo_t* info, void* context) {
  stack_t stack;
  CHECK_OK(sigaltstack(NULL, &stack));
  CHECK_EQ(stack.ss_flags, SS_ONSTACK);
  CHECK((uintptr_t)&stack - (uintptr_t)alternate < sizeof alternate);
  CHECK_EQ(((ucontext_t*)context)->uc_stack.ss_sp, alternate);
  stack.ss_flags = SS_DISABLE;
  CHECK_FAILS(sigaltstack(&stack, NULL), EPERM);
  count++;
}

CASE(alternate_stack) {
  CHECK_OK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL));
  handle(SIGUSR1, SA_ONSTACK, check_stack);
  raise(SIGUSR1);
  CHECK_EQ(count, 1);
  CHECK_OK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

static void measure_alignment(int number, siginfo_t* info, void* context) {
  count = 1 + (uintptr_t)__builtin_frame_address(0) % 16;
}

CASE(handlers_get_an_aligned_stack) {
  handle(SIGUSR1, 0, measure_alignment);
  raise(SIGUSR1);
  CHECK_EQ(count, 1);
}

CASE(waiting_for_a_signal) {
  const sigset_t wanted = only(SIGUSR1), others = only(SIGUSR2);
  siginfo_t info;
  handle(SIGUSR1, SA_RESTART, record);
  mask(SIG_BLOCK, SIGUSR1);
  CHECK_FAILS(sigtimedwait(&wanted, &info, &(struct timespec){.tv_nsec = 1000000}), EAGAIN);
  raise(SIGUSR1);
  CHECK_EQ(sigwaitinfo(&wanted, &info), SIGUSR1);
  CHECK_EQ(count, 0);
  raise(SIGUSR1);
  CHECK_FAILS(sigsuspend(&others), EINTR);
  raise(SIGUSR1);
  CHECK_FAILS(ppoll(NULL, 0, NULL, &others), EINTR);
  CHECK_EQ(count, 2);
  CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
  mask(SIG_UNBLOCK, SIGUSR1);
}

static int ends[2];

static void tick(long microseconds) {
  const struct timeval period = {.tv_usec = microseconds};
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
}

static void nothing(int number, siginfo_t* info, void* context) {}

static void feed_on_third_tick(int number, siginfo_t* info, void* context) {
  if (++count == 3) CHECK_EQ(write(ends[1], "x", 1), 1);
}

CASE(interrupting_and_restarting) {
  char byte;
  struct timespec left;
  CHECK_OK(pipe(ends));
  handle(SIGALRM, 0, nothing);
  tick(2000);
  CHECK_FAILS(read(ends[0], &byte, 1), EINTR);
  CHECK_FAILS(pause(), EINTR);
  handle(SIGALRM, SA_RESTART, nothing);
  CHECK_FAILS(nanosleep(&(struct timespec){.tv_sec = 100}, &left), EINTR);
  CHECK(left.tv_sec > 50 && left.tv_sec <= 100);
  CHECK_FAILS(poll(NULL, 0, -1), EINTR);
  tick(0);
  handle(SIGALRM, SA_RESTART, feed_on_third_tick);
  tick(2000);
  CHECK_EQ(read(ends[0], &byte, 1), 1);
  tick(0);
  CHECK_OK(close(ends[0]));
  handle(SIGPIPE, 0, record);
  CHECK_FAILS(write(ends[1], "x", 1), EPIPE);
  CHECK_EQ(order[0], SIGPIPE);
  CHECK_OK(close(ends[1]));
}

static int chosen;

static void raise_chosen(void) {
  signal(chosen, SIG_DFL);
  raise(chosen);
}

CASE(default_actions) {
  const int fatal[] = {SIGHUP, SIGINT, SIGKILL, SIGUSR1, SIGPIPE, SIGTERM, SIGSYS};
  const int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH};
  for (int i = 0; i < 7; i++) {
    chosen = fatal[i];
    CHECK_EQ(ending_of(start_child(raise_chosen)), -chosen);
  }
  for (int i = 0; i < 4; i++) {
    chosen = harmless[i];
    CHECK_EQ(ending_of(start_child(raise_chosen)), 0);
  }
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
