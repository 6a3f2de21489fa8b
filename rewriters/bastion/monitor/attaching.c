// Starts the monitor, and has it trace the program. The usual roles are swapped, since the program
// is to keep its own process id and its parent.
// SPDX-License-Identifier: MIT
#include <linux/prctl.h>

#include "rewriters/bastion/monitor/tracing.h"

enum { READ_END, WRITE_END };
enum {
  OPTIONS = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE |
      PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL,
};

struct channels {
  int to_monitor[2], to_program[2];
};

// An inherited filter fails a call with ENOSYS between one monitor's release and the next's grip.
static int receive(int descriptor, long* word) {
  long size = 0;
  while ((size = CALL(SYS_read, descriptor, word, sizeof *word)) == -ENOSYS || size == -EINTR) {
    yield();
  }
  return size == sizeof *word;
}

static void send(int descriptor, long word) { CALL(SYS_write, descriptor, &word, sizeof word); }

// A pipe must end when the program closes it.
static void close_all_but(int first, int second) {
  const unsigned low = first < second ? first : second, high = first < second ? second : first;
  if (CALL(SYS_close_range, high + 1, ~0U) == 0) {
    if (low + 1 < high) CALL(SYS_close_range, low + 1, high - 1);
    if (low > 0) CALL(SYS_close_range, 0, low - 1);
    return;
  }
  enum { OPEN_FILES = 7, MOST = 1 << 20 };
  uint64_t limits[2] = {MOST, MOST};
  CALL(SYS_prlimit64, 0, OPEN_FILES, 0, limits);
  for (unsigned each = 0; each < limits[1] && each < MOST; ++each) {
    if (each != low && each != high) CALL(SYS_close, each);
  }
}

__attribute__((noreturn)) static void become_monitor(int program, int from_program, int answers) {
  CALL(SYS_dup3, -1, -1, 0, REQUEST_COOKIE, REQUEST_PASSAGE);
  close_all_but(from_program, answers);
  // Neither a terminal's signals nor the program's own writes to /proc are to reach it.
  CALL(SYS_setsid, 0);
  CALL(SYS_prctl, PR_SET_DUMPABLE, 0);
  CALL(SYS_prctl, PR_SET_NAME, "bastion-monitor");
  CALL(SYS_chdir, "/");
  send(answers, process_id());
  long result = 0;
  receive(from_program, &result);
  result = CALL(SYS_ptrace, PTRACE_SEIZE, program, 0, OPTIONS);
  send(answers, result);
  CALL(SYS_close, from_program);
  CALL(SYS_close, answers);
  if (result != 0) CALL(SYS_exit_group, 0);
  watch(program);
}

static int adopts_orphans(void) {
  int is_subreaper = 0;
  CALL(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return is_subreaper || process_id() == 1;
}

// These children send no SIGCHLD, so a plain wait does not see them. The monitor is made an orphan
// too, unless that would bring it back as an ordinary child.
static void fork_monitor(const struct channels* channels) {
  const int program = process_id(), stays = adopts_orphans();
  const long child = CALL(SYS_clone, 0);
  if (child == 0) {
    if (!stays && CALL(SYS_clone, 0) != 0) CALL(SYS_exit_group, 0);
    become_monitor(program, channels->to_monitor[READ_END], channels->to_program[WRITE_END]);
  }
  if (!is_error(child) && !stays) CALL(SYS_wait4, child, 0, ANY_KIND_OF_CHILD);
}

void attach_monitor(void) {
  struct channels channels = {{-1, -1}, {-1, -1}};
  if (CALL(SYS_pipe2, channels.to_monitor, CLOSED_BY_EXEC) != 0 ||
      CALL(SYS_pipe2, channels.to_program, CLOSED_BY_EXEC) != 0) {
    give_up("it needs four free descriptors to start the monitor", "");
  }
  fork_monitor(&channels);
  CALL(SYS_close, channels.to_program[WRITE_END]);
  long monitor = 0, result = -1;
  const int answers = channels.to_program[READ_END];
  const int has_started = receive(answers, &monitor);
  if (has_started) {
    CALL(SYS_prctl, PR_SET_PTRACER, monitor);  // for Yama
    // One call both frees the program of an earlier monitor and, closing the pipe, calls the new.
    CALL(SYS_dup3, answers, channels.to_monitor[WRITE_END], 0, REQUEST_COOKIE, REQUEST_RELEASE);
    receive(answers, &result);
  }
  CALL(SYS_close, answers);
  CALL(SYS_close, channels.to_monitor[READ_END]);
  CALL(SYS_close, channels.to_monitor[WRITE_END]);
  if (!has_started) give_up("the kernel does not let it start the monitor's process", "");
  if (result != 0) {
    give_up("the monitor may not trace it: ",
            "it is traced already, or is setuid or unreadable, or Yama's ptrace_scope is above 1");
  }
}
