// Keeps the plugin's C library sound while the program copies itself, executes or ends.
//
// The library's locks are taken before the memory is copied, so that the child finds none held by
// a thread that it lacks. That goes for vfork too, which qemu-user turns into fork. A real vfork
// child releases them for its parent, which sleeps.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/libc/libc_support.h"
//
#include <sched.h>
#include <stdatomic.h>

// Each is there only if the plugin uses that part of musl.
#define IF_LINKED extern hidden __attribute__((weak))
IF_LINKED volatile int *const __at_quick_exit_lockptr,
    *const __gettext_lockptr, *const __locale_lockptr, *const __random_lockptr,
                                                           *const __sem_open_lockptr,
                                                               *const __syslog_lockptr,
                                                                   *const __timezone_lockptr;
IF_LINKED void __fork_handler(int step);
IF_LINKED void __pthread_key_atfork(int step);
extern hidden volatile int* const __atexit_lockptr;

enum { BEFORE = -1, IN_PARENT = 0, IN_CHILD = 1 };

static volatile int* const* const library_locks[] = {
    &__at_quick_exit_lockptr, &__atexit_lockptr,   &__gettext_lockptr, &__locale_lockptr,
    &__random_lockptr,        &__sem_open_lockptr, &__syslog_lockptr,  &__timezone_lockptr};

static int owner;  // the process whose memory this is, which a vfork child is not
static atomic_int thread_count;

// The call for which the locks are held. Whoever takes `thread` away releases them.
static struct {
  struct thread* _Atomic thread;
  uintptr_t site;
  long argument;
  bool copies;
} spawning;

static void each_library_lock(void (*action)(volatile int*)) {
  for (size_t i = 0; i < sizeof library_locks / sizeof *library_locks; ++i) {
    if (library_locks[i] != NULL && *library_locks[i] != NULL) action(*library_locks[i]);
  }
}

static void hold_locks(void) {
  rewritelab_flush(0, UINT_MAX);
  rewritelab_hold_streams();
  each_library_lock(__lock);
  LOCK(rewritelab_threads_lock);
  __malloc_atfork(BEFORE);
}

static void release_locks(void) {
  __malloc_atfork(IN_PARENT);
  UNLOCK(rewritelab_threads_lock);
  each_library_lock(__unlock);
  rewritelab_release_streams();
}

static bool take_over(struct thread* thread) {
  return atomic_compare_exchange_strong(&spawning.thread, &thread, NULL);
}

static void run_fork_handlers(int step) {
  if (step != BEFORE && __pthread_key_atfork != NULL) __pthread_key_atfork(step);
  if (__fork_handler != NULL) __fork_handler(step);
  if (step == BEFORE && __pthread_key_atfork != NULL) __pthread_key_atfork(step);
}

static void settle_in_copy(struct thread* thread) {
  const int old_id = thread->id;
  rewritelab_forget_others(thread);
  rewritelab_inherit_streams(old_id, thread->id);
  rewritelab_start_process();
  release_locks();
  run_fork_handlers(IN_CHILD);
}

static long fork_or_vfork(struct thread* thread, struct rewritelab_call* call, bool copies) {
  if (copies) run_fork_handlers(BEFORE);
  hold_locks();
  spawning.site = call->site;
  spawning.argument = thread->visit->first_argument;
  spawning.copies = copies;
  spawning.thread = thread;
  const long result = rewritelab_switch_and_perform(thread, call);
  const bool held = take_over(thread);
  if (result == 0) {
    if (held) settle_in_copy(thread);
    return 0;
  }
  if (held) release_locks();
  if (copies) run_fork_handlers(IN_PARENT);
  if (!copies) rewritelab_forget_borrowers(thread);
  return result;
}

struct thread* rewritelab_enter_child(struct visit* visit, const struct rewritelab_call* clone) {
  struct thread* parent = spawning.thread;
  const bool awaited = parent != NULL && spawning.site == clone->site &&
                       spawning.argument == clone->arguments[0] &&
                       __syscall(SYS_gettid) == __syscall(SYS_getpid) && take_over(parent);
  if (!awaited) return rewritelab_enter_anew(visit, NULL);
  if (spawning.copies) {
    rewritelab_resume(parent, visit);
    settle_in_copy(parent);
    return parent;
  }
  release_locks();
  return rewritelab_enter_anew(visit, parent);
}

static long clone_with(struct thread* thread, struct rewritelab_call* call, uint64_t flags) {
  if (!(flags & CLONE_VM)) return fork_or_vfork(thread, call, true);
  if ((flags & (CLONE_VFORK | CLONE_THREAD)) == CLONE_VFORK) {
    return fork_or_vfork(thread, call, false);
  }
  // Counted here, since the parent may be gone before the child starts.
  const int more = (flags & CLONE_THREAD) && thread->process == owner;
  thread_count += more;
  const long result = rewritelab_switch_and_perform(thread, call);
  if (result < 0) thread_count -= more;
  return result;
}

// As exit does, but once only and with no lock kept: a signal may yet restart the call.
static void finish(void) {
  static volatile int lock[1];
  static bool finished;
  LOCK(lock);
  if (!finished) {
    finished = true;
    __funcs_on_exit();
    UNLOCK(__atexit_lockptr);
    __libc_exit_fini();
  }
  UNLOCK(lock);
}

static long leave(struct thread* thread, struct rewritelab_call* call) {
  const bool whole = call->number == SYS_exit_group, owns = thread->process == owner;
  if (!whole) __pthread_tsd_run_dtors();
  const bool last = owns && --thread_count == 0;
  if (last || (owns && whole)) finish();
  if (last || whole || !owns) rewritelab_flush(0, UINT_MAX);
  // The plugin's own threads must not keep the process alive.
  if (last && libc.threads_minus_1 > 1) call->number = SYS_exit_group;
  rewritelab_set_leaving(thread, true);
  const long result = rewritelab_switch_and_perform(thread, call);
  rewritelab_set_leaving(thread, false);
  thread_count += owns;
  return result;
}

long rewritelab_perform_with_care(struct thread* thread, struct rewritelab_call* call) {
  const long* arguments = call->arguments;
  uint64_t flags = CLONE_VM;
  switch (call->number) {
    case SYSCALL_FORK: return fork_or_vfork(thread, call, true);
    case SYSCALL_VFORK: return fork_or_vfork(thread, call, false);
    case SYS_clone: return clone_with(thread, call, (uint64_t)arguments[0]);
    case SYS_clone3:
      rewritelab_read(&flags, (uintptr_t)arguments[0], sizeof flags);
      return clone_with(thread, call, flags);
    case SYS_exit:
    case SYS_exit_group: return leave(thread, call);
    case SYS_execve:
    case SYS_execveat:
    case SYS_kill:  // as in abort
    case SYS_tkill:
    case SYS_tgkill: rewritelab_flush(0, UINT_MAX); break;
    // The plugin's output goes where the descriptor led when it was written.
    case SYS_close: rewritelab_flush((unsigned)arguments[0], (unsigned)arguments[0]); break;
    case SYS_close_range: rewritelab_flush((unsigned)arguments[0], (unsigned)arguments[1]); break;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3: rewritelab_flush((unsigned)arguments[1], (unsigned)arguments[1]); break;
  }
  return rewritelab_switch_and_perform(thread, call);
}

void rewritelab_start_process(void) {
  // musl has a stand-in for each part of exit that is not linked, and this links the real one.
  __attribute__((used)) static int (*const keep)(void (*)(void)) = atexit;
  owner = (int)__syscall(SYS_getpid);
  thread_count = 1;
}

// Signals belong to the program, and two of them to the hook. rewritelab_on_signal shows them.
int sigaction(int number, const struct sigaction* restrict action, struct sigaction* restrict old) {
  if (old != NULL) *old = (struct sigaction){.sa_handler = SIG_DFL};
  return action == NULL ? 0 : (int)__syscall_ret(-ENOTSUP);
}

void (*signal(int number, void (*handler)(int)))(int) {
  errno = ENOTSUP;
  return SIG_ERR;
}

int sigaltstack(const stack_t* restrict stack, stack_t* restrict old) {
  return (int)__syscall_ret(stack == NULL ? __syscall(SYS_sigaltstack, 0, old) : -ENOTSUP);
}
