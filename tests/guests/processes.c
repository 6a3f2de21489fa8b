// fork, vfork, clone3, waiting, process groups and resource limits.
#include "check.h"
//
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "probe.h"

static volatile int copied;
static volatile int* shared;
static int ends[2];

static void wait_for_ever(void) {
  for (;;) pause();
}

static void see_the_old_value(void) {
  while (shared[0] == 0) sched_yield();
  CHECK_EQ(copied, 1);
  copied = 3;
  shared[1] = getppid();
}

CASE(memory_is_copied_unless_shared) {
  shared = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  copied = 1;
  const pid_t child = start_child(see_the_old_value);
  copied = 2;
  shared[0] = 1;
  CHECK_EQ(ending_of(child), 0);
  CHECK_EQ(copied, 2);
  CHECK_EQ(shared[1], getpid());
}

static void read_into_copied_memory(void) {
  CHECK_EQ(read(ends[0], (void*)&copied, 4), 4);
  CHECK_EQ(copied, 0x61616161);
}

CASE(a_system_call_writes_to_its_own_copy) {
  copied = 1;
  CHECK_OK(pipe(ends));
  CHECK_EQ(write(ends[1], "aaaa", 4), 4);
  CHECK_EQ(ending_of(start_child(read_into_copied_memory)), 0);
  CHECK_EQ(copied, 1);
  close(ends[0]);
  close(ends[1]);
}

static int sum_of_generations(int depth) {
  copied = depth;
  if (depth == 0) return 0;
  const pid_t child = CHECK_OK(fork());
  if (child == 0) _exit(sum_of_generations(depth - 1));
  const int below = ending_of(child);
  return below + copied;
}

CASE(generations) { CHECK_EQ(sum_of_generations(6), 21); }

CASE(many_children) {
  int total = 0, status;
  for (int i = 1; i <= 20; i++) {
    if (CHECK_OK(fork()) == 0) _exit(256 + i);
  }
  while (wait(&status) > 0) total += WEXITSTATUS(status);
  CHECK_EQ(errno, ECHILD);
  CHECK_EQ(total, 210);
}

CASE(vfork_shares_memory_and_waits) {
  copied = 0;
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    usleep(2000);
    copied = 1;
    _exit(4);
  }
  CHECK_EQ(copied, 1);
  CHECK_EQ(ending_of(child), 4);
}

CASE(clone3) {
  int stored = 0;
  const uint64_t arguments[8] = {CLONE_PARENT_SETTID, 0, 0, (uintptr_t)&stored, SIGCHLD};
  CHECK_FAILS(syscall(SYS_clone3, arguments, 8), EINVAL);
  const pid_t child = CHECK_OK(syscall(SYS_clone3, arguments, sizeof arguments));
  if (child == 0) _exit(6);
  CHECK_EQ(stored, child);
  CHECK_EQ(ending_of(child), 6);
}

static void exit_with_9(void) { _exit(9); }

CASE(the_parent_is_told) {
  sigset_t wanted;
  siginfo_t info;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGCHLD);
  sigprocmask(SIG_BLOCK, &wanted, NULL);
  const pid_t child = start_child(exit_with_9);
  CHECK_EQ(sigwaitinfo(&wanted, &info), SIGCHLD);
  CHECK_EQ(info.si_pid, child);
  CHECK_EQ(info.si_code, CLD_EXITED);
  CHECK_OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
  CHECK_EQ(info.si_status, 9);
  CHECK_OK(kill(child, 0));
  CHECK_EQ(ending_of(child), 9);
  CHECK_FAILS(kill(child, 0), ESRCH);
  sigprocmask(SIG_UNBLOCK, &wanted, NULL);
}

CASE(ignored_children_leave_no_zombie) {
  signal(SIGCHLD, SIG_IGN);
  start_child(exit_with_9);
  CHECK_FAILS(wait(NULL), ECHILD);
  signal(SIGCHLD, SIG_DFL);
}

static void spin(void) {
  for (;;) copied++;
}

CASE(stopping_continuing_and_killing) {
  int status;
  const pid_t child = start_child(spin);
  CHECK_EQ(waitpid(child, &status, WNOHANG), 0);
  CHECK_OK(kill(child, SIGSTOP));
  CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
  CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
  CHECK_OK(kill(child, SIGCONT));
  CHECK_EQ(waitpid(child, &status, WCONTINUED), child);
  CHECK(WIFCONTINUED(status));
  CHECK_OK(kill(child, SIGKILL));
  CHECK_EQ(ending_of(child), -SIGKILL);
}

static void lead_a_session(void) {
  CHECK_EQ(setsid(), getpid());
  CHECK_EQ(getsid(0), getpid());
  CHECK_EQ(getpgrp(), getpid());
  CHECK_FAILS(setsid(), EPERM);
}

CASE(groups_and_sessions) {
  const pid_t leader = start_child(wait_for_ever), member = start_child(wait_for_ever);
  CHECK_EQ(getpgid(leader), getpgrp());
  CHECK_OK(setpgid(leader, leader));
  CHECK_OK(setpgid(member, leader));
  CHECK_OK(kill(-leader, SIGTERM));
  CHECK_EQ(waitpid(-leader, NULL, 0) + waitpid(-leader, NULL, 0), leader + member);
  CHECK_EQ(ending_of(start_child(lead_a_session)), 0);
}

static void leave_an_orphan(void) {
  const pid_t parent = getpid();
  if (fork() != 0) return;
  while (getppid() == parent) usleep(1000);
  CHECK_EQ(write(ends[1], "o", 1), 1);
}

CASE(an_orphan_lives_on) {
  char text[2];
  CHECK_OK(pipe(ends));
  CHECK_EQ(ending_of(start_child(leave_an_orphan)), 0);
  close(ends[1]);
  CHECK_EQ(read(ends[0], text, 2), 1);
  CHECK_EQ(read(ends[0], text, 2), 0);
  close(ends[0]);
}

static void run_out_of_descriptors(void) {
  struct rlimit limit;
  CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){10, 10}));
  CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
  CHECK_EQ(limit.rlim_max, 10);
  while (dup(0) >= 0) continue;
  CHECK_EQ(errno, EMFILE);
  CHECK_FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){9, 8}), EINVAL);
}

CASE(resource_limits) { CHECK_EQ(ending_of(start_child(run_out_of_descriptors)), 0); }

CASE(name_and_processors) {
  char name[16];
  cpu_set_t processors;
  CHECK_OK(prctl(PR_SET_NAME, "renamed"));
  CHECK_OK(prctl(PR_GET_NAME, name));
  CHECK_TEXT(name, "renamed");
  CHECK_OK(sched_getaffinity(0, sizeof processors, &processors));
  CHECK(CPU_ISSET(sched_getcpu(), &processors));
}

CASE(process_descriptors) {
  const pid_t child = start_child(wait_for_ever);
  CHECK_FAILS(syscall(SYS_pidfd_open, child, 1), EINVAL);
  const int handle = CHECK_OK(syscall(SYS_pidfd_open, child, O_NONBLOCK));
  CHECK_EQ(fcntl(handle, F_GETFD), FD_CLOEXEC);
  struct pollfd ended = {handle, POLLIN, 0};
  siginfo_t info;
  CHECK_EQ(poll(&ended, 1, 0), 0);
  CHECK_FAILS(waitid(P_PIDFD, handle, &info, WEXITED), EAGAIN);
  CHECK_FAILS(waitid(P_PIDFD, 1, &info, WEXITED), EBADF);
  CHECK_FAILS(syscall(SYS_pidfd_send_signal, 1, 0, NULL, 0), EBADF);
  CHECK_OK(syscall(SYS_pidfd_send_signal, handle, SIGKILL, NULL, 0));
  CHECK_EQ(poll(&ended, 1, -1), 1);
  CHECK_OK(waitid(P_PIDFD, handle, &info, WEXITED));
  CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGKILL);
  CHECK_FAILS(waitid(P_PIDFD, handle, &info, WEXITED), ECHILD);
  CHECK_FAILS(syscall(SYS_pidfd_send_signal, handle, 0, NULL, 0), ESRCH);
  CHECK_FAILS(syscall(SYS_pidfd_open, child, 0), ESRCH);
  close(handle);
}

CASE(cloning_gives_a_descriptor) {
  int handle = -1;
  const pid_t child = CHECK_OK(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &handle, 0, 0));
  if (child == 0) _exit(handle == -1 ? 7 : 1);
  siginfo_t info;
  CHECK_OK(waitid(P_PIDFD, handle, &info, WEXITED));
  CHECK(info.si_pid == child && info.si_code == CLD_EXITED && info.si_status == 7);
  CHECK_OK(close(handle));
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
