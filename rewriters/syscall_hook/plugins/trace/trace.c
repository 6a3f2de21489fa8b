// Prints each system call, as strace does.
//
// A line is written when its call returns. Calls that are under way when the process ends would
// thus be lost, so the thread that ends it takes their lines from the others and finishes them.
// SPDX-License-Identifier: MIT
#include <asm/unistd.h>
#include <signal.h>
#include <stdatomic.h>

#include "freestanding.h"
#include "rewriters/syscall_hook/plugins/journal/journal.h"

// Of a thread. Only a thread that is WORKING touches its line.
enum { OUTSIDE, WORKING, IN_CALL, ENDED };

struct traced_call {
  struct rewritelab_call call;  // as the program made it
  struct call_signature room;
  struct shown_call shown;
  size_t written;  // of the line
  struct line line;
};

static bool announces_waits;

void rewritelab_on_start(int argc, char** argv, char** environment) {
  (void)argc, (void)environment;
  keep_readable_pages((const void*)argv);
  const char* waits = rewritelab_option("waits");
  announces_waits = waits != NULL && strcmp(waits, "before") == 0;
  if (!resume_journal((const char*[]){"plugin", "output", NULL}, NULL)) {
    open_journal("trace", rewritelab_option("output"));
  }
}

static void pause_briefly(void) {
  const long time[2] = {0, 200000};
  SYSTEM(nanosleep, time);
}

// Waits for the end if another thread has written this one's last line.
static void start_working(struct thread* self, int from) {
  for (int state = from; !atomic_compare_exchange_strong(&self->state, &state, WORKING);
       state = from) {
    if (state != ENDED) return atomic_store(&self->state, WORKING);
    pause_briefly();
  }
}

static void stop_working(struct thread* self, int state) {
  atomic_store_explicit(&self->state, state, memory_order_release);
}

static void write_rest(struct thread* self, struct traced_call* traced) {
  struct line* line = &traced->line;
  line->text[line->length] = '\n';
  write_text(self, line->text + traced->written, line->length + 1 - traced->written);
}

static void write_without_return(struct thread* self, struct traced_call* traced) {
  put_no_return(&traced->line, &traced->shown);
  write_rest(self, traced);
}

// `format` takes one value, or with %v two.
static void write_ending(struct thread* self, const struct thread* ended, const char* format,
                         long first, long second) {
  struct line line;
  start_entry(&line, ended);
  PRINT(&line, format, first, second);
  write_line(self, &line);
}

static void end_process(struct thread* self, const char* format, long first, long second) {
  enum { PATIENCE = 2500 };  // half a second, for a thread that cannot get its line out
  static _Atomic int ending;
  // A child of vfork shares this memory, and has no other threads.
  if (self->own_descriptor == 0 && atomic_exchange(&ending, self->process) == self->process) {
    stop_working(self, OUTSIDE);
    for (;;) pause_briefly();
  }
  int patience = PATIENCE;
  for (struct thread* other = NULL; (other = next_thread(other)) != NULL;) {
    if (other == self || other->process != self->process) continue;
    int state = other->state;
    while (state == WORKING ? other->process == self->process && --patience > 0
                            : !atomic_compare_exchange_strong(&other->state, &state, ENDED)) {
      if (state == WORKING) pause_briefly();
      state = other->state;
    }
    if (state == IN_CALL) write_without_return(self, other->pending);
    if (other->process == self->process) write_ending(self, other, format, first, second);
  }
  write_ending(self, self, format, first, second);
}

static bool may_wait(const struct traced_call* traced) {
  switch (traced->shown.signature->id) {
    case CALL_futex: return traced->shown.signature->count != 3;
    case CALL_read:
    case CALL_readv:
    case CALL_recvfrom:
    case CALL_recvmsg:
    case CALL_recvmmsg:
    case CALL_accept:
    case CALL_accept4:
    case CALL_connect:
    case CALL_poll:
    case CALL_ppoll:
    case CALL_select:
    case CALL_pselect6:
    case CALL_epoll_wait:
    case CALL_epoll_pwait:
    case CALL_epoll_pwait2:
    case CALL_wait4:
    case CALL_waitid:
    case CALL_pause:
    case CALL_nanosleep:
    case CALL_clock_nanosleep:
    case CALL_rt_sigsuspend:
    case CALL_rt_sigtimedwait:
    case CALL_flock:
    case CALL_futex_waitv:
    case CALL_futex_wait:
    case CALL_msgrcv:
    case CALL_semop:
    case CALL_semtimedop:
    case CALL_mq_timedreceive:
    case CALL_io_getevents:
    case CALL_io_uring_enter: return true;
    default:
      return announces_waits && !(traced->call.flags & REWRITELAB_FROM_VDSO) &&
             traced->shown.signature->result != RESULT_PROCESS;
  }
}

static void start_resumed(struct thread* self, struct traced_call* traced) {
  start_entry(&traced->line, self);
  PRINT(&traced->line, "<... %s resumed>", (long)traced->shown.signature->name);
}

// Shows a call before it is made, so that one can see where a program hangs.
static void announce(struct thread* self, struct traced_call* traced) {
  if (announces_waits) {
    put(&traced->line, " <unfinished ...>");
    write_rest(self, traced);
    start_resumed(self, traced);
  } else {
    write_text(self, traced->line.text, traced->written = traced->line.length);
  }
}

static bool kills_itself(const struct thread* self, const struct traced_call* traced) {
  const long* arguments = traced->call.arguments;
  const int target = (int)arguments[0];
  switch (traced->shown.signature->id) {
    case CALL_kill:
      if (arguments[1] != SIGKILL) return false;
      return target == self->process || target == 0 ||
             (target < -1 && -target == SYSTEM(getpgid, 0));
    case CALL_tkill: return arguments[1] == SIGKILL && target == self->id;
    case CALL_tgkill:
      return arguments[2] == SIGKILL && target == self->process && (int)arguments[1] == self->id;
    default: return false;
  }
}

// Writes the line of a call that may not come back, and gives true; or gives false.
static bool write_last_words(struct thread* self, struct traced_call* traced) {
  const int id = traced->shown.signature->id;
  const bool executes = (id == CALL_execve || id == CALL_execveat) && may_execute(&traced->call);
  const bool dies = kills_itself(self, traced) && self->process != 1;
  if (!executes && !dies && traced->shown.signature->result != RESULT_NEVER) return false;
  write_without_return(self, traced);
  const long status = traced->call.arguments[0] & 0xff;
  if (id == CALL_exit) write_ending(self, self, "+++ exited with %d +++", status, 0);
  if (id == CALL_exit_group) end_process(self, "+++ exited with %d +++", status, 0);
  if (dies) end_process(self, "+++ killed by %v +++", TYPE_SIGNAL, SIGKILL);
  start_resumed(self, traced);
  return true;
}

long rewritelab_on_call(struct rewritelab_call* call) {
  struct thread* self = this_thread();
  struct traced_call traced;
  start_working(self, OUTSIDE);
  traced.call = *call;
  traced.written = 0;
  const struct call_signature* signature = exact_signature(call, &traced.room);
  start_entry(&traced.line, self);
  put_entry(&traced.line, &traced.shown, &traced.call, signature);
  const bool last = write_last_words(self, &traced);
  if (!last && (announces_waits || (journal_is_terminal() && !crowded)) && may_wait(&traced))
    announce(self, &traced);
  self->pending = &traced;
  const int during = last ? OUTSIDE : IN_CALL;
  if (signature->id != CALL_exit) stop_working(self, during);

  note_call(signature, 0);
  const long result = perform_beside_journal(call, signature, self);
  note_call(signature, result);
  if (result == 0 && signature->result == RESULT_PROCESS && this_thread()->pending != &traced)
    return 0;  // a forked child

  // A signal came first, but the other threads have been told of the end.
  if (signature->id == CALL_exit_group) SYSTEM(exit_group, call->arguments[0]);
  if (signature->id == CALL_exit) self = this_thread();

  start_working(self, during);
  if (signature->id == CALL_rt_sigreturn) put_restored_mask(&traced.line, call->arguments[0]);
  put_exit(&traced.line, &traced.shown, result);
  if (call->flags & REWRITELAB_FROM_VDSO) put(&traced.line, " (vDSO)");
  write_rest(self, &traced);
  stop_working(self, OUTSIDE);
  return result;
}

void rewritelab_on_signal(int signal, const void* information) {
  struct thread* self = this_thread();
  struct line line;
  start_working(self, OUTSIDE);
  start_entry(&line, self);
  PRINT(&line, "--- %v ", TYPE_SIGNAL, signal);
  put_signal_information(&line, information);
  put(&line, " ---");
  write_line(self, &line);
  stop_working(self, OUTSIDE);
}

void rewritelab_on_death(int signal) {
  struct thread* self = this_thread();
  start_working(self, OUTSIDE);
  end_process(self, "+++ killed by %v +++", TYPE_SIGNAL, signal);
}

void rewritelab_on_unhooked(const char* report) {
  struct thread* self = this_thread();
  struct line line;
  withhold_journal(self);
  start_entry(&line, self);
  put(&line, "--- ");
  put(&line, report);
  put(&line, " ---");
  write_line(self, &line);
}
