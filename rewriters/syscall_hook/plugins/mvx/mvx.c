// Multi-version execution: the way of one call through a team.
//
// The hook shows a signal to nobody until the plugin has returned. So wherever a signal may have
// come, the leader leaves with REWRITELAB_RESTART, lets signals.c catch it, and picks up the same
// call again at the stage that it had reached.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <sched.h>
#include <sys/resource.h>

struct variant* self;

long perform_instead(struct rewritelab_call* call, long number, long a, long b, long c, long d) {
  const struct rewritelab_call original = *call;
  *call = (struct rewritelab_call){number, {a, b, c, d}, original.site, 0};
  const long result = rewritelab_perform(call);
  *call = original;
  return result;
}

static long perform_in_each(struct call call) {
  const long* arguments = call.raw->arguments;
  switch (call.signature->id) {
    case CALL_rt_sigaction: return change_action(call.raw);
    case CALL_set_robust_list: running()->robust_list = arguments[0]; break;
    case CALL_munmap: forget_copies(arguments[0], arguments[1]); break;
    case CALL_mmap: self->has_shared_memory |= (arguments[3] & MAP_SHARED) != 0; break;
    default: break;
  }
  return rewritelab_perform(call.raw);
}

static bool starts_a_process(struct call call) {
  const int id = call.signature->id;
  return (id == CALL_clone || id == CALL_fork || id == CALL_vfork) &&
         !(clone_flags(call.raw) & CLONE_THREAD);
}

// For these the leader's first answer only says to go ahead.
static bool is_made_together(struct call call) {
  const int id = call.signature->id;
  return id == CALL_execve || id == CALL_execveat || id == CALL_exit || id == CALL_exit_group ||
         starts_a_process(call);
}

// A follower's loader may be asked for a library by a relative path.
static bool moves_the_loaders(struct call call) {
  const int id = call.signature->id;
  return self->run->loaders_differ && (id == CALL_chdir || id == CALL_fchdir);
}

static long lead(struct call call, enum handling handling) {
  long result = 0;
  if (has_deferred_signals()) return REWRITELAB_RESTART;
  if (handling == UNSUPPORTED) give_up_at_call("it cannot repeat for followers what this does");
  if (guard_socket(call, &result)) return result;
  if (starts_a_process(call)) return prepare_process(call);
  if (is_made_together(call)) return 0;
  if (call.signature->id == CALL_clone) return start_thread(call.raw);
  if (call.signature->id == CALL_mmap) return map_file(call.raw);
  // Followers must know the pointer before another thread can get it back.
  if (call.signature->id == CALL_epoll_ctl) return rewritelab_perform(call.raw);
  if (!moves_the_loaders(call)) return perform_in_turn(call.raw);
  result = rewritelab_perform(call.raw);
  if (result != 0) return result;
  const int folder = (int)OWN(openat, AT_FDCWD, ".", O_PATH | O_CLOEXEC);
  send_descriptor(folder);
  OWN(close, folder);
  return 0;
}

// Whether the program may count on a handler having run by the time that the call returns.
static bool brings_signals(struct call call, long result) {
  switch (call.signature->id) {
    case CALL_kill:
    case CALL_pidfd_send_signal:
    case CALL_rt_sigprocmask:
    case CALL_rt_sigqueueinfo:
    case CALL_rt_tgsigqueueinfo:
    case CALL_tgkill:
    case CALL_tkill:
    case CALL_wait4:
    case CALL_waitid: return true;
    default:
      return result == -EINTR || result == REWRITELAB_RESTART || result == -EPIPE ||
             result == -EFBIG;
  }
}

// What a follower does for itself after the leader has succeeded. Gives its own result.
static long follow(struct call call, long result) {
  const long* arguments = call.raw->arguments;
  if (moves_the_loaders(call)) {
    const int folder = receive_descriptor();
    OWN(fchdir, folder);
    OWN(close, folder);
  }
  switch (call.signature->id) {
    case CALL_mmap: return map_file_too(call.raw);
    case CALL_clone: return start_thread(call.raw);
    case CALL_wait4:
    case CALL_waitid: reap_followers(); return result;
    case CALL_setrlimit:
      if ((int)arguments[0] == RLIMIT_STACK) OWN(prlimit64, 0, RLIMIT_STACK, arguments[1]);
      return result;
    case CALL_prlimit64:
      if ((int)arguments[0] == 0 && (int)arguments[1] == RLIMIT_STACK)
        OWN(prlimit64, 0, RLIMIT_STACK, arguments[2]);
      return result;
    case CALL_rt_sigprocmask: {
      if (arguments[1] == 0) return result;
      const long own = perform_instead(call.raw, __NR_rt_sigprocmask, arguments[0], arguments[1], 0,
                                       arguments[3]);
      return own == REWRITELAB_RESTART ? own : result;
    }
    case CALL_set_tid_address:
    // Followers give up their rights with the leader.
    case CALL_setgid:
    case CALL_setgroups:
    case CALL_setregid:
    case CALL_setresgid:
    case CALL_setresuid:
    case CALL_setreuid:
    case CALL_setuid:
      return rewritelab_perform(call.raw) == REWRITELAB_RESTART ? REWRITELAB_RESTART : result;
    default: return result;
  }
}

// Returns false if the call must be restarted to get this done.
static bool finish(struct call call) {
  long result = running()->result;
  if (is_failure(result)) return true;
  const int id = call.signature->id;
  if (id == CALL_exit && self->thread_count > 1) end_thread(call.raw);
  if (id == CALL_exit || id == CALL_exit_group) end_process(call.raw);
  if (id == CALL_set_tid_address) running()->cleared_word = call.raw->arguments[0];
  if (id == CALL_execve || id == CALL_execveat) {
    running()->result = replace_program(call.raw);
    return true;
  }
  if (starts_a_process(call)) {
    result = start_process(call);
  } else if (!is_leader()) {
    result = follow(call, result);
  }
  if (result == REWRITELAB_RESTART) return false;
  if (id == CALL_mmap) copy_shared_pages(call.raw, result);
  running()->result = result;
  return true;
}

long rewritelab_on_call(struct rewritelab_call* raw) {
  if (self == NULL) return rewritelab_perform(raw);
  struct call_signature room;
  const struct call call = {raw, refined_signature(raw, &room)};
  if (call.signature->id != CALL_rt_sigreturn && !settle_actions(raw)) return REWRITELAB_RESTART;
  const enum handling handling = handling_of(call);
  if (handling == IN_EACH) return perform_in_each(call);
  if (handling == DECLINED) return -ENOSYS;

  struct thread* thread = running();
  if (thread->stage == STAGE_NEW) {
    if (raw->flags & REWRITELAB_FROM_DEFENSE && call.signature->id == CALL_write)
      remember_remark(raw->arguments[1], raw->arguments[2]);
    withdraw_signals(call);
    compare_call(call);
    if (is_leader()) thread->result = lead(call, handling);
    thread->stage = STAGE_ACTED;
    if (is_leader() && brings_signals(call, thread->result)) return REWRITELAB_RESTART;
  }
  if (thread->stage == STAGE_ACTED) {
    const bool may_signal = is_leader() && (is_failure(thread->result) || !is_made_together(call));
    if (may_signal && !choose_signals(call)) return REWRITELAB_RESTART;
    begin_answer();
    share(&thread->result, sizeof thread->result);
    share_signals();
    if (!starts_a_process(call)) share_outputs(call, thread->result);
    end_answer();
    thread->stage = STAGE_ANSWERED;
  }
  if (thread->stage == STAGE_ANSWERED) {
    if (!finish(call)) return REWRITELAB_RESTART;
    thread = running();  // a child has a new table
    thread->stage = STAGE_FINISHED;
  }
  if (!raise_signals(raw)) return REWRITELAB_RESTART;
  thread->stage = STAGE_NEW;
  return thread->result;
}

uint64_t rewritelab_on_counter(uint64_t real) {
  if (self == NULL) return real;
  begin_request(&(struct request){.number = REQUEST_COUNTER});
  end_request();
  begin_answer();
  share(&real, sizeof real);
  end_answer();
  return real;
}

static int number_option(const char* key, int usual) {
  const char* text = rewritelab_option(key);
  int number = 0;
  for (; text != NULL && *text != 0; ++text) number = (number * 10) + (*text - '0');
  return text != NULL ? number : usual;
}

void rewritelab_on_start(int argc, char** argv, char** environment) {
  enum { USUAL_TIMEOUT = 10 };
  (void)argc, (void)environment;
  uintptr_t* stack = (uintptr_t*)argv - 1;
  self = handed_over(stack);
  if (self != NULL) return;
  int others = 0;
  for (const char* at = rewritelab_option("variants"); at != NULL && *at != 0; ++at)
    others += *at == '/';
  const int followers = number_option("followers", others != 0 ? others : 1);
  if (followers == 0) return;

  const struct run run = {.followers = followers,
                          .timeout = number_option("timeout", USUAL_TIMEOUT) * TICKS_PER_SECOND,
                          .loaders_differ = others != 0 && check_variants(followers)};
  start_first_team(&run);
  if (!is_leader() && others != 0) enter_variant(stack);
}
