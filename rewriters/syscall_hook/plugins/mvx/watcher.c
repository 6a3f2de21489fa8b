// One process for the whole run, which sees every variant end.
//
// It tells a leader that a follower has died, and kills the followers of a leader that has. It is
// the first followers' parent and nobody's child, so none of them shows in the program's `wait`.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <linux/prctl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

struct ward {
  int team_number, index, process, leader;
};

// Ward N has its own descriptor at 2N + 1 in `polled`, and its leader's after that.
struct watch {
  size_t count;
  struct ward* wards;
  struct pollfd* polled;
};

void report_to_watcher(void) {
  const struct ward ward = {self->team_number, self->index, (int)OWN(getpid),
                            (int)self->team->leader};
  STORE(own_lane()->process, ward.process);
  long result = 0;
  do result = OWN(write, self->registry, &ward, sizeof ward);
  while (result == -EINTR);
  if (result != sizeof ward) give_up("the process that watches the variants has ended");
}

static struct lane* lane_of(const struct ward* ward) {
  return &team_of(self->run, ward->team_number)->lanes[ward->index];
}

static void admit(struct watch* watch, const struct ward* ward) {
  struct pollfd* pair = watch->polled + (2 * watch->count) + 1;
  pair[0] = (struct pollfd){(int)OWN(pidfd_open, ward->process), POLLIN, 0};
  pair[1] = (struct pollfd){(int)OWN(pidfd_open, ward->leader), POLLIN, 0};
  watch->wards[watch->count++] = *ward;
  if (pair[0].fd >= 0 && pair[1].fd >= 0) return;
  if (pair[0].fd != -ESRCH) OWN(kill, ward->process, SIGNAL_KILL);
  if (pair[0].fd != -ESRCH && pair[1].fd != -ESRCH)
    abandon(lane_of(ward), "it cannot be watched; raise ulimit -n");
  if (pair[0].fd < 0) mark_gone(lane_of(ward));
}

static void forget(struct pollfd* process) {
  if (process->fd >= 0) OWN(close, process->fd);
  process->fd = -1;
}

// Returns whether there is still something to wait for.
static bool attend_to(const struct ward* ward, struct pollfd* follower, struct pollfd* leader) {
  if (follower->revents != 0) {
    mark_gone(lane_of(ward));
    forget(follower);
  }
  if (leader->revents != 0) {
    if (follower->fd >= 0) OWN(pidfd_send_signal, follower->fd, SIGNAL_KILL);
    forget(leader);
  }
  if (follower->fd < 0 && LOAD(team_of(self->run, ward->team_number)->disbanded)) forget(leader);
  return follower->fd >= 0 || leader->fd >= 0;
}

// Orphans come here too, where the kernel allows it.
static void reap_orphans(const struct watch* watch) {
  int status = 0;
  for (long child; (child = OWN(wait4, -1, &status, WNOHANG)) > 0;) {
    for (const struct ward* ward = watch->wards; ward < watch->wards + watch->count; ++ward) {
      if (ward->process == child) lane_of(ward)->status = status;
    }
  }
}

static NORETURN void keep_watch(int registry) {
  const size_t most = (size_t)MOST_TEAMS * self->run->followers;
  struct watch watch = {0, allocate(most * sizeof(struct ward), MAP_PRIVATE),
                        allocate(((2 * most) + 1) * sizeof(struct pollfd), MAP_PRIVATE)};
  uint64_t limits[2];
  OWN(prlimit64, 0, RLIMIT_NOFILE, NULL, limits);
  limits[0] = limits[1];
  OWN(prlimit64, 0, RLIMIT_NOFILE, limits);
  block_signals();
  *watch.polled = (struct pollfd){registry, POLLIN, 0};
  for (bool has_followers = true; has_followers;) {
    if (OWN(ppoll, watch.polled, (2 * watch.count) + 1) < 0) continue;
    struct ward ward;
    if (watch.polled->revents != 0 && OWN(read, registry, &ward, sizeof ward) != sizeof ward) {
      forget(watch.polled);
    } else if (watch.polled->revents != 0 && watch.count < most) {
      admit(&watch, &ward);
    }
    reap_orphans(&watch);
    has_followers = watch.polled->fd >= 0;
    for (size_t i = watch.count; i-- > 0;) {
      struct pollfd* pair = watch.polled + (2 * i) + 1;
      const bool remains = attend_to(&watch.wards[i], pair, pair + 1);
      has_followers |= pair->fd >= 0;
      if (remains) continue;
      leave_team(self->run, watch.wards[i].team_number);
      watch.wards[i] = watch.wards[--watch.count];
      memmove(pair, watch.polled + (2 * watch.count) + 1, 2 * sizeof *pair);
    }
  }
  for (;;) OWN(exit_group, 0);
}

static NORETURN void abandon_all(void) {
  for (int index = 1; index <= self->run->followers; ++index)
    abandon(&self->team->lanes[index], "it cannot be started; raise ulimit -u or -n");
  for (;;) OWN(exit_group, 0);
}

// Returns in the followers. In a session of their own, they get no signal meant for the program.
static void become_watcher(int socket) {
  static const uint64_t no_core[2];
  int registry[2];
  OWN(setsid);
  OWN(prctl, PR_SET_CHILD_SUBREAPER, 1);
  OWN(prlimit64, 0, RLIMIT_CORE, no_core);
  close_all_but(socket);
  if (OWN(pipe2, registry) != 0) abandon_all();
  for (int index = 1; index <= self->run->followers; ++index) {
    const long child = OWN(clone, SIGNAL_CHILD);
    if (child < 0) abandon(&self->team->lanes[index], "it cannot be started; raise ulimit -u");
    if (child != 0) continue;
    self->index = index;
    OWN(close, registry[0]);
    self->socket = hide_descriptor(socket);
    self->registry = hide_descriptor(registry[1]);
    return report_to_watcher();
  }
  OWN(close, socket);
  OWN(close, registry[1]);
  keep_watch(registry[0]);
}

void start_followers(int socket) {
  const long probe = OWN(pidfd_open, self->team->leader);
  if (probe < 0) give_up("it needs pidfd_open, which came with Linux 5.3");
  OWN(close, probe);
  // An orphan would come back to such a process. A child that sends no signal is hidden as well.
  int adopts = self->team->leader == 1;
  if (!adopts) OWN(prctl, PR_GET_CHILD_SUBREAPER, &adopts);
  const uint64_t news = signal_bit(SIGNAL_CHILD);
  uint64_t pending = 0;
  OWN(rt_sigpending, &pending, sizeof pending);

  const long child = OWN(clone, adopts ? 0 : SIGNAL_CHILD);
  if (child < 0) give_up("it cannot start a process for the followers");
  if (child == 0) {
    const long watcher = adopts ? 0 : OWN(clone, SIGNAL_CHILD);
    if (watcher < 0) abandon_all();
    if (watcher > 0) OWN(exit_group, 0);
    return become_watcher(socket);
  }
  OWN(close, socket);
  while (!adopts && OWN(wait4, child) == -EINTR) continue;
  if (!(pending & news)) OWN(rt_sigtimedwait, &news, NULL, &(struct timespec){0}, sizeof news);
}
