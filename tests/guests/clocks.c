// Clocks, sleeping and timers. A busy host may be late, so only lower bounds are checked.
#include "check.h"
//
#include <signal.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

enum { MILLISECOND = 1000000, SECOND = 1000000000 };

static long now(clockid_t clock) {
  struct timespec time;
  CHECK_OK(clock_gettime(clock, &time));
  CHECK(time.tv_nsec >= 0 && time.tv_nsec < SECOND);
  return time.tv_sec * SECOND + time.tv_nsec;
}

CASE(clocks_never_go_back) {
  for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
    struct timespec resolution;
    CHECK_OK(clock_getres(clock, &resolution));
    CHECK(resolution.tv_sec == 0 && resolution.tv_nsec > 0);
    const long before = now(clock);
    CHECK(now(clock) >= before);
  }
  CHECK_FAILS(clock_gettime(99, &(struct timespec){0}), EINVAL);
}

CASE(all_ways_of_reading_the_date_agree) {
  struct timeval day;
  struct timespec direct;
  const long before = now(CLOCK_REALTIME);
  CHECK(before / SECOND > 1600000000);
  CHECK_OK(gettimeofday(&day, NULL));
  CHECK_OK(syscall(SYS_clock_gettime, CLOCK_REALTIME, &direct));
  const long seconds = time(NULL), after = now(CLOCK_REALTIME);
  CHECK(day.tv_sec >= before / SECOND && day.tv_sec <= direct.tv_sec);
  CHECK(direct.tv_sec * SECOND + direct.tv_nsec <= after);
  CHECK(seconds >= before / SECOND - 1 && seconds <= after / SECOND);
}

CASE(sleeping) {
  const long start = now(CLOCK_MONOTONIC), end = start + 8 * MILLISECOND;
  CHECK_OK(nanosleep(&(struct timespec){.tv_nsec = 3 * MILLISECOND}, NULL));
  CHECK(now(CLOCK_MONOTONIC) >= start + 3 * MILLISECOND);
  const struct timespec until = {end / SECOND, end % SECOND};
  CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL), 0);
  CHECK(now(CLOCK_MONOTONIC) >= end);
  CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL), 0);
  CHECK_FAILS(nanosleep(&(struct timespec){.tv_nsec = SECOND}, NULL), EINVAL);
}

CASE(polling_the_clock_ends) {
  const long end = now(CLOCK_MONOTONIC) + 5 * MILLISECOND;
  while (now(CLOCK_MONOTONIC) < end) continue;
}

CASE(work_costs_cpu_time_and_sleep_does_not) {
  const long start = now(CLOCK_PROCESS_CPUTIME_ID);
  usleep(200000);
  CHECK(now(CLOCK_PROCESS_CPUTIME_ID) - start < 150 * MILLISECOND);
  while (now(CLOCK_PROCESS_CPUTIME_ID) - start < 20 * MILLISECOND) {
    for (volatile int i = 0; i < 10000; i++) continue;
  }
  struct rusage usage;
  CHECK_OK(getrusage(RUSAGE_SELF, &usage));
  CHECK(timerisset(&usage.ru_utime) || timerisset(&usage.ru_stime));
  CHECK_OK(times(&(struct tms){0}));
}

static volatile int ticks;

static void count_tick(int number) { ticks++; }

CASE(alarm_gives_what_was_left) {
  struct itimerval left;
  CHECK_EQ(alarm(100), 0);
  CHECK_OK(getitimer(ITIMER_REAL, &left));
  CHECK(left.it_value.tv_sec > 50 && left.it_value.tv_sec <= 100);
  CHECK(alarm(0) > 50);
  CHECK_EQ(alarm(0), 0);
}

CASE(timers_interrupt_a_loop_without_system_calls) {
  const int timers[] = {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};
  const int signals[] = {SIGALRM, SIGVTALRM, SIGPROF};
  const struct timeval period = {.tv_usec = 1000};
  for (int i = 0; i < 3; i++) {
    ticks = 0;
    signal(signals[i], count_tick);
    CHECK_OK(setitimer(timers[i], &(struct itimerval){period, period}, NULL));
    while (ticks < 3) continue;
    CHECK_OK(setitimer(timers[i], &(struct itimerval){0}, NULL));
  }
}

CASE(posix_timer) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGRTMIN);
  CHECK_OK(sigprocmask(SIG_BLOCK, &wanted, NULL));
  timer_t timer;
  struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 77};
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  const struct timespec period = {.tv_nsec = MILLISECOND};
  CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL));
  usleep(10000);
  siginfo_t info;
  CHECK_EQ(sigwaitinfo(&wanted, &info), SIGRTMIN);
  CHECK_EQ(info.si_code, SI_TIMER);
  CHECK_EQ(info.si_value.sival_int, 77);
  CHECK(timer_getoverrun(timer) >= 5);
  struct itimerspec setting;
  CHECK_OK(timer_gettime(timer, &setting));
  CHECK_EQ(setting.it_interval.tv_nsec, MILLISECOND);
  CHECK_OK(timer_delete(timer));
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
