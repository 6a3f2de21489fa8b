// The monitor's loop: follows births, deaths and executions, and hands every signal on.
//
// A new thread and its parent each report the birth, in either order.
// SPDX-License-Identifier: MIT
#include <linux/wait.h>

#include "rewriters/bastion/monitor/tracing.h"

enum { STOPPED = 0x7f, AT_RETURN = SIGNAL_TRAP | 0x80 };

static int signal_in(int status) { return status >> 8 & 0xff; }

// 0 if the thread has been killed meanwhile.
static int message_of(const struct tracee* tracee) {
  unsigned long message = 0;
  CALL(SYS_ptrace, PTRACE_GETEVENTMSG, tracee->thread, 0, &message);
  return (int)message;
}

// A job that is stopped stays so until SIGCONT, which brings another such event.
static void on_pause(int thread, int status) {
  CALL(SYS_ptrace, signal_in(status) == SIGNAL_TRAP ? PTRACE_CONT : PTRACE_LISTEN, thread);
}

static int is_traced(int thread) {
  struct signal_information information;
  return CALL(SYS_waitid, P_PID, thread, &information, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void on_birth(struct tracee* parent) {
  const int thread = message_of(parent);
  if (thread == 0) return;
  struct tracee* child = find_tracee(thread);
  const int is_held = child != NULL;
  if (!is_held && is_traced(thread)) child = add_tracee(thread);
  if (child != NULL) {
    set_standing(child, parent->standing);
    if (!is_gone(parent->process, thread)) child->process = parent->process;
    if (parent->memory != NULL && parent->child_shares_memory) {
      share_space(child, parent);
    } else if (parent->memory != NULL) {
      copy_space(child, space_of(parent));
    }
    if (is_held) on_pause(thread, child->first_status);
  }
  set_spawning(parent, 0);
  CALL(SYS_ptrace, PTRACE_CONT, parent->thread);
}

// The thread that made the call has taken the first thread's id. The filter cannot be taken off,
// and its calls would fail without a tracer, so the monitor stays.
static void on_execution(struct tracee* tracee) {
  struct tracee* caller = find_tracee(message_of(tracee));
  if (caller != NULL && caller != tracee) remove_tracee(caller);
  set_spawning(tracee, 0);
  drop_space(tracee);
  set_standing(tracee, UNCHECKED);
  CALL(SYS_ptrace, PTRACE_CONT, tracee->thread);
}

static void on_stop(struct tracee* tracee, int status) {
  switch (status >> 16) {
    case PTRACE_EVENT_SECCOMP: on_call(tracee); break;
    case PTRACE_EVENT_CLONE:
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK: on_birth(tracee); break;
    case PTRACE_EVENT_EXEC: on_execution(tracee); break;
    case PTRACE_EVENT_STOP: on_pause(tracee->thread, status); break;
    default:
      if (signal_in(status) == AT_RETURN) {
        on_return(tracee);
      } else {
        on_signal(tracee, signal_in(status));
      }
  }
}

void watch(int process) {
  struct tracee* first = add_tracee(process);
  set_standing(first, STARTING);
  copy_space(first, &first_space);
  for (;;) {
    int status = 0;
    const long thread = CALL(SYS_wait4, -1, &status, __WALL);
    if (thread == -EINTR) continue;
    if (thread < 0) CALL(SYS_exit_group, 0);
    struct tracee* tracee = find_tracee((int)thread);
    if ((status & 0xff) != STOPPED) {
      if (tracee != NULL) remove_tracee(tracee);
    } else if (tracee == NULL) {
      tracee = add_tracee((int)thread);
      tracee->first_status = status;
      set_standing(tracee, HELD);
    } else {
      on_stop(tracee, status);
    }
    end_orphans();
  }
}
