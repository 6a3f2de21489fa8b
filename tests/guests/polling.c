// poll, select and epoll, and the descriptors that are made for them.
#include "file_helpers.h"
//
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

static int ends[2];

static pid_t write_soon(void) {
  return IN_CHILD({
    usleep(10000);
    put(ends[1], "x");
  });
}

CASE(poll) {
  CHECK_OK(pipe(ends));
  struct pollfd requests[] = {{ends[0], POLLIN, 1}, {-1, POLLIN, 1}, {99, POLLIN, 0}};
  CHECK_EQ(poll(requests, 3, -1), 1);
  CHECK(requests[0].revents == 0 && requests[1].revents == 0 && requests[2].revents == POLLNVAL);
  const long start = milliseconds_now();
  CHECK_EQ(poll(requests, 2, 20), 0);
  CHECK(milliseconds_now() - start >= 20);
  const pid_t writer = write_soon();
  CHECK_EQ(poll(requests, 2, -1), 1);
  CHECK_EQ(requests[0].revents, POLLIN);
  CHECK_EQ(ending_of(writer), 0);
  close_both(ends);
}

CASE(select) {
  CHECK_OK(pipe(ends));
  fd_set reading, writing;
  FD_ZERO(&reading);
  FD_SET(ends[0], &reading);
  struct timeval time = {0, 10000};
  CHECK_EQ(select(ends[1] + 1, &reading, NULL, NULL, &time), 0);
  CHECK(!FD_ISSET(ends[0], &reading) && time.tv_sec == 0 && time.tv_usec == 0);
  const pid_t writer = write_soon();
  FD_SET(ends[0], &reading);
  time.tv_sec = 50;
  CHECK_EQ(select(FD_SETSIZE, &reading, NULL, NULL, &time), 1);
  CHECK(FD_ISSET(ends[0], &reading) && time.tv_sec > 10);
  FD_ZERO(&writing);
  FD_SET(ends[1], &writing);
  CHECK_EQ(select(ends[1] + 1, &reading, &writing, NULL, NULL), 2);
  FD_SET(40, &reading);
  CHECK_FAILS(select(41, &reading, NULL, NULL, NULL), EBADF);
  CHECK_EQ(ending_of(writer), 0);
  close_both(ends);
}

static volatile int handled;
static void count_signal(int signal) { handled += signal == SIGUSR1; }

static sigset_t block_first_user_signal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
  return set;
}

CASE(a_mask_for_the_wait_alone) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL);
  const sigset_t blocked = block_first_user_signal();
  sigset_t none;
  sigemptyset(&none);
  const int instance = CHECK_OK(epoll_create1(0));
  struct epoll_event event;
  raise(SIGUSR1);
  CHECK_FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
  raise(SIGUSR1);
  CHECK_EQ(handled, 1);
  CHECK_FAILS(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
  raise(SIGUSR1);
  CHECK_FAILS(epoll_pwait(instance, &event, 1, -1, &none), EINTR);
  CHECK_EQ(handled, 3);
  sigprocmask(SIG_UNBLOCK, &blocked, NULL);
  close(instance);
}

static int watch(int instance, int operation, int descriptor, uint32_t events) {
  struct epoll_event event = {events, {.u64 = 0x1122334400000000 + descriptor}};
  return epoll_ctl(instance, operation, descriptor, &event);
}

static int ready_now(int instance) {
  struct epoll_event events[4];
  return CHECK_OK(epoll_wait(instance, events, 4, 0));
}

CASE(epoll_by_level) {
  const int instance = CHECK_OK(epoll_create1(EPOLL_CLOEXEC));
  CHECK_OK(pipe(ends));
  CHECK_OK(watch(instance, EPOLL_CTL_ADD, ends[0], EPOLLIN));
  CHECK_FAILS(watch(instance, EPOLL_CTL_ADD, ends[0], EPOLLIN), EEXIST);
  CHECK_FAILS(watch(instance, EPOLL_CTL_MOD, ends[1], EPOLLIN), ENOENT);
  CHECK_FAILS(watch(instance, EPOLL_CTL_ADD, instance, EPOLLIN), EINVAL);
  const int file = file_with("always-ready", "");
  CHECK_FAILS(watch(instance, EPOLL_CTL_ADD, file, EPOLLIN), EPERM);
  close(file);
  const pid_t writer = write_soon();
  struct epoll_event events[2];
  CHECK_EQ(epoll_wait(instance, events, 2, -1), 1);
  CHECK(events[0].events == EPOLLIN && events[0].data.u64 == 0x1122334400000000U + ends[0]);
  CHECK_EQ(ending_of(writer), 0);
  CHECK_OK(watch(instance, EPOLL_CTL_ADD, ends[1], EPOLLOUT));
  CHECK_EQ(epoll_wait(instance, events, 2, -1), 2);
  CHECK_EQ(events[0].data.u64 ^ events[1].data.u64, ends[0] ^ ends[1]);
  CHECK_EQ(epoll_wait(instance, events, 1, -1), 1);
  CHECK_EQ(epoll_wait(instance, events + 1, 1, -1), 1);
  CHECK(events[0].data.u64 != events[1].data.u64);
  close_both(ends);
  CHECK_EQ(ready_now(instance), 0);
  close(instance);
}

CASE(epoll_by_edge_and_once) {
  const int instance = CHECK_OK(epoll_create(1));
  CHECK_OK(pipe(ends));
  put(ends[1], "a");
  CHECK_OK(watch(instance, EPOLL_CTL_ADD, ends[0], EPOLLIN | EPOLLET));
  CHECK_EQ(ready_now(instance), 1);
  CHECK_EQ(ready_now(instance), 0);
  put(ends[1], "b");
  CHECK_EQ(ready_now(instance), 1);
  CHECK_EQ(ready_now(instance), 0);
  CHECK_OK(watch(instance, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLONESHOT));
  CHECK_EQ(ready_now(instance), 1);
  put(ends[1], "c");
  CHECK_EQ(ready_now(instance), 0);
  close_both(ends);
  close(instance);
}

CASE(epoll_within_epoll) {
  const int outer = CHECK_OK(epoll_create1(0));
  const int inner = CHECK_OK(epoll_create1(0));
  const int counter = CHECK_OK(eventfd(0, 0));
  CHECK_OK(watch(inner, EPOLL_CTL_ADD, counter, EPOLLIN));
  CHECK_OK(watch(outer, EPOLL_CTL_ADD, inner, EPOLLIN));
  CHECK_FAILS(watch(inner, EPOLL_CTL_ADD, outer, EPOLLIN), ELOOP);
  CHECK_EQ(ready_now(outer), 0);
  eventfd_write(counter, 1);
  CHECK(ready_now(outer) == 1 && events_now(outer) == POLLIN);
  close(outer);
  close(inner);
  close(counter);
}

static uint64_t count_from(int descriptor) {
  uint64_t count;
  CHECK_EQ(read(descriptor, &count, 8), 8);
  return count;
}

CASE(eventfd) {
  const int counter = CHECK_OK(eventfd(2, EFD_NONBLOCK));
  CHECK_OK(eventfd_write(counter, 3));
  CHECK_EQ(count_from(counter), 5);
  uint64_t value;
  CHECK_FAILS(read(counter, &value, 8), EAGAIN);
  CHECK_FAILS(read(counter, &value, 7), EINVAL);
  CHECK_OK(eventfd_write(counter, UINT64_MAX - 1));
  CHECK_FAILS(eventfd_write(counter, 1), EAGAIN);
  CHECK_EQ(events_now(counter), POLLIN);
  close(counter);
  const int semaphore = CHECK_OK(eventfd(2, EFD_SEMAPHORE));
  CHECK(count_from(semaphore) == 1 && count_from(semaphore) == 1);
  CHECK_EQ(events_now(semaphore), POLLOUT);
  close(semaphore);
}

static void* arm_soon(void* timer) {
  usleep(5000);
  CHECK_OK(timerfd_settime(*(int*)timer, 0, &(struct itimerspec){{0, 0}, {0, 5000000}}, NULL));
  return NULL;
}

CASE(timerfd) {
  int timer = CHECK_OK(timerfd_create(CLOCK_MONOTONIC, 0));
  const long start = milliseconds_now();
  CHECK_OK(timerfd_settime(timer, 0, &(struct itimerspec){{0, 5000000}, {0, 10000000}}, NULL));
  CHECK(count_from(timer) >= 1 && milliseconds_now() - start >= 10);
  usleep(16000);
  CHECK(count_from(timer) >= 3);
  struct itimerspec before;
  CHECK_OK(timerfd_settime(timer, 0, &(struct itimerspec){{0, 0}, {0, 0}}, &before));
  CHECK_EQ(before.it_interval.tv_nsec, 5000000);
  const int instance = CHECK_OK(epoll_create1(0));
  CHECK_OK(watch(instance, EPOLL_CTL_ADD, timer, EPOLLIN));
  pthread_t thread;
  pthread_create(&thread, NULL, arm_soon, &timer);
  struct epoll_event event;
  CHECK_EQ(epoll_wait(instance, &event, 1, -1), 1);
  CHECK_EQ(count_from(timer), 1);
  pthread_join(thread, NULL);
  CHECK_OK(timerfd_settime(timer, TFD_TIMER_ABSTIME, &(struct itimerspec){{0, 0}, {0, 1}}, NULL));
  CHECK_EQ(count_from(timer), 1);
  close(instance);
  close(timer);
}

CASE(signalfd) {
  const sigset_t blocked = block_first_user_signal();
  const int signals = CHECK_OK(signalfd(-1, &blocked, 0));
  CHECK_EQ(events_now(signals), 0);
  const pid_t sender = IN_CHILD({
    usleep(10000);
    sigqueue(getppid(), SIGUSR1, (union sigval){.sival_int = 77});
  });
  await(signals, POLLIN);
  struct signalfd_siginfo records[2];
  CHECK_EQ(read(signals, records, sizeof records), sizeof records[0]);
  CHECK(records[0].ssi_signo == SIGUSR1 && records[0].ssi_code == SI_QUEUE);
  CHECK(records[0].ssi_pid == (uint32_t)sender && records[0].ssi_int == 77);
  CHECK_EQ(ending_of(sender), 0);
  sigprocmask(SIG_UNBLOCK, &blocked, NULL);
  close(signals);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
