// Each variant forks for itself, and their children form a new team.
//
// A parent does not return from vfork while its child runs, so the leader cannot go first as it
// does elsewhere: it prepares the team, all fork, and they meet again for the result.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { INHERITED = offsetof(struct variant, team) };

static size_t team_size(const struct run* run) {
  return sizeof(struct team) + ((run->followers + 1) * sizeof(struct lane));
}

struct team* team_of(struct run* run, int number) {
  return (struct team*)(run->teams + (number * team_size(run)));
}

static int claim_team(struct run* run) {
  for (int number = 0; number < MOST_TEAMS; ++number) {
    uint32_t none = 0;
    if (!__atomic_compare_exchange_n(&run->members[number], &none, run->followers + 1, false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
      continue;
    }
    struct team* team = team_of(run, number);
    memset(team, 0, sizeof *team);
    for (int i = 0; i <= run->followers; ++i)
      memset(&team->lanes[i], 0, offsetof(struct lane, window));
    return number;
  }
  give_up("at most 512 of the program's processes can run at once");
}

void leave_team(struct run* run, int number) {
  __atomic_sub_fetch(&run->members[number], 1, __ATOMIC_SEQ_CST);
}

static void name_leader(struct team* team, uint32_t leader) {
  STORE(team->leader, leader);
  wake(&team->leader);
}

static void join_team(int number) {
  self->team_number = number;
  struct team* team = self->team = team_of(self->run, number);
  if (is_leader()) name_leader(team, OWN(getpid));
  while (LOAD(team->leader) == 0) {
    // Its parent died before it could fork.
    if (sleep_on(&team->leader, 0, self->run->timeout) == -ETIMEDOUT &&
        OWN(getppid) != self->parent)
      OWN(exit_group, 0);
  }
  if (team->leader == NO_LEADER) {
    leave_team(self->run, number);
    OWN(exit_group, 0);
  }
  self->thread_count = 1;
  self->next_ticket = 1;  // the first thread has the baton
  self->threads->exists = true;
  self->threads->id = (int)team->leader;
}

static long make_sockets(int ends[2]) {
  return OWN(socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
}

void start_first_team(const struct run* settings) {
  struct run* run = allocate(sizeof *run + (MOST_TEAMS * team_size(settings)), MAP_SHARED);
  self = allocate(sizeof *self, MAP_PRIVATE);
  if (run == NULL || self == NULL) give_up("it cannot get memory for the variants to share");
  memcpy(run, settings, offsetof(struct run, members));
  self->run = run;
  self->unsettled_actions = GUARDED_SIGNALS;
  int ends[2];
  if (make_sockets(ends) != 0) give_up("it cannot make a socket for the followers");
  self->socket = hide_descriptor(ends[0]);
  join_team(claim_team(run));
  start_followers(ends[1]);
}

long clone_flags(const struct rewritelab_call* call) {
  const int id = signature_of(call->number)->id;
  if (id == CALL_clone) return call->arguments[0];
  return SIGNAL_CHILD | (id == CALL_vfork ? CLONE_VM | CLONE_VFORK : 0);
}

long prepare_process(struct call call) {
  const long flags = clone_flags(call.raw);
  if (flags & (CLONE_FILES | CLONE_SIGHAND | CLONE_NEWPID) ||
      (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) {
    give_up_at_call("a child must be a thread, or a process as from fork or vfork");
  }
  if (!(flags & CLONE_VM) && self->copy_count != 0)
    give_up_at_call("followers would not share a writable mapping of a file with their children");
  int ends[2];
  if (make_sockets(ends) != 0) give_up("it needs two descriptors to fork; raise ulimit -n");
  send_descriptor(ends[1]);
  OWN(close, ends[1]);
  running()->received = ends[0] + 1;
  return claim_team(self->run);
}

static void enter_process(const struct rewritelab_call* call, long flags) {
  const struct birth birth = self->birth;
  const struct thread parent = *running();
  if (birth.variant != NULL) {
    self = memcpy(birth.variant, self, INHERITED);
  } else {
    memset((char*)self + INHERITED, 0, offsetof(struct variant, notes) - INHERITED);
  }
  // It takes the number of its parent's socket, unless the limit has come down since.
  if (OWN(dup3, parent.received - 1, self->socket, O_CLOEXEC) == self->socket) {
    OWN(close, parent.received - 1);
  } else {
    OWN(close, self->socket);
    self->socket = parent.received - 1;
  }
  join_team(birth.team_number);
  const long word = call->arguments[CLONE_CHILD_ARGUMENT];
  if (flags & CLONE_CHILD_CLEARTID) running()->cleared_word = word;
  if (is_leader()) return;
  report_to_watcher();
  if (flags & CLONE_CHILD_SETTID) *(int*)word = running()->id;
}

void rewritelab_on_child(const struct rewritelab_call* clone) {
  if (self == NULL) return;
  const long flags = clone_flags(clone);
  if (flags & CLONE_THREAD) return enter_thread();
  enter_process(clone, flags);
}

void reap_followers(void) {
  while (OWN(wait4, -1, NULL, WNOHANG) > 0) continue;
}

// A follower's child needs only the memory that the program asked for.
static long fork_as_follower(struct call call) {
  const long kept =
      CLONE_VM | CLONE_VFORK | CLONE_SETTLS | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
  long* flags = &call.raw->arguments[0];
  const long original = *flags;
  reap_followers();
  self->parent = (int)OWN(getpid);
  if (call.signature->id == CALL_clone) *flags = (original & kept) | SIGNAL_CHILD;
  const long result = rewritelab_perform(call.raw);
  *flags = original;
  return result;
}

long start_process(struct call call) {
  struct variant* parent = self;
  struct thread* thread = running();
  const long flags = clone_flags(call.raw);
  if (thread->received == 0) thread->received = receive_descriptor() + 1;
  self->is_racy |= self->has_shared_memory;
  self->birth = (struct birth){.team_number = (int)thread->result};
  if (flags & CLONE_VM) {
    self->birth.variant = allocate(sizeof *self, MAP_PRIVATE);
    if (self->birth.variant == NULL) give_up("it has no memory for a child");
  }

  long result = is_leader() ? rewritelab_perform(call.raw) : fork_as_follower(call);
  if (result == 0) {
    enter_process(call.raw, flags);
    return 0;
  }
  self = parent;
  if (self->birth.variant != NULL) OWN(munmap, self->birth.variant, sizeof *self);
  if (result == REWRITELAB_RESTART) return result;
  OWN(close, thread->received - 1);
  thread->received = 0;

  struct team* team = team_of(self->run, self->birth.team_number);
  // The child may be killed before it can say who it is. The parent's claim keeps the team's place.
  if (is_leader()) {
    name_leader(team, is_failure(result) ? NO_LEADER : result);
    leave_team(self->run, self->birth.team_number);
  }
  const bool has_failed = is_failure(result);
  if (has_failed && !is_leader()) abandon(&team->lanes[self->index], "it cannot fork");
  acknowledge();
  begin_answer();
  share(&result, sizeof result);
  share_outputs(call, result);
  end_answer();
  if (has_failed && !is_leader() && is_failure(result))
    leave_team(self->run, self->birth.team_number);
  return result;
}

static NORETURN void leave(struct rewritelab_call* call, long status) {
  perform_instead(call, __NR_exit_group, status, 0, 0, 0);
  for (;;) OWN(exit_group, status);  // a signal has come too late
}

// If it succeeds, the kernel closes the leader's socket, and the followers have no more to do.
long replace_program(struct rewritelab_call* call) {
  char byte = 0;
  long result = 0;
  if (is_leader()) {
    result = rewritelab_perform(call);
    for (int follower = 1; follower <= self->run->followers; ++follower)
      OWN(sendto, self->socket, &byte, 1, MSG_NOSIGNAL);
  } else {
    do result = OWN(read, self->socket, &byte, 1);
    while (result == -EINTR);
    if (result != 1) {
      STORE(self->team->disbanded, true);
      leave(call, 0);
    }
  }
  acknowledge();
  begin_answer();
  share(&result, sizeof result);
  end_answer();
  return result;
}

void end_process(struct rewritelab_call* call) {
  if (is_leader()) await_departures();
  leave(call, call->arguments[0]);
}
