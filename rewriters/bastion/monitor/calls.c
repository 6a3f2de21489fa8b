// What the monitor does with a thread that the filter has stopped before a call.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/monitor/tracing.h"

enum { GENERAL_SET = 1, SHARES_MEMORY = 0x100, NO_CALL = -1 };

struct stretch {
  uintptr_t begin;
  size_t size;
};

static int is_blind;

static int transfer(int request, int thread, int set, void* data, size_t size) {
  struct stretch stretch = {(uintptr_t)data, size};
  return CALL(SYS_ptrace, request, thread, set, &stretch) == 0 && stretch.size == size;
}

// False, too, for a thread that has switched to 32-bit code.
static int get_registers(int thread, uintptr_t* words) {
  return transfer(PTRACE_GETREGSET, thread, GENERAL_SET, words, TRACED_WORDS * sizeof *words);
}

static int set_registers(int thread, uintptr_t* words) {
  return transfer(PTRACE_SETREGSET, thread, GENERAL_SET, words, TRACED_WORDS * sizeof *words);
}

static long copy(long call, long thread, const void* here, uintptr_t there, size_t size) {
  const struct stretch local = {(uintptr_t)here, size}, remote = {there, size};
  return CALL(call, thread, &local, 1, &remote, 1);
}

static size_t read_tracee(const struct suspect* suspect, void* to, uintptr_t from, size_t size) {
  const long done = copy(SYS_process_vm_readv, suspect->process, to, from, size);
  if (is_error(done) && done != -EFAULT) is_blind = 1;
  return is_error(done) ? 0 : done;
}

// The thread goes on with these registers, and without making its call. It dies if that fails.
static void skip_call(int thread, uintptr_t* words, int is_at_entry) {
  int number = NO_CALL;
  if (NUMBER_SET == 0) words[TRACED_NUMBER] = NO_CALL;
  const int is_skipped = set_registers(thread, words) &&
                         (NUMBER_SET == 0 || !is_at_entry ||
                          transfer(PTRACE_SETREGSET, thread, NUMBER_SET, &number, sizeof number));
  if (!is_skipped || CALL(SYS_ptrace, PTRACE_CONT, thread) != 0)
    CALL(SYS_kill, thread, SIGNAL_KILL);
}

static void answer(const struct tracee* tracee, long result) {
  uintptr_t words[TRACED_WORDS];
  if (!get_registers(tracee->thread, words)) {
    CALL(SYS_kill, tracee->thread, SIGNAL_KILL);
    return;
  }
  words[TRACED_RESULT] = result;
  skip_call(tracee->thread, words, 1);
}

// A second offender in the process stays where it is until the first has ended both.
static void send_to(struct tracee* tracee, void (*ending)(void), struct verdict* verdict,
                    int is_at_entry) {
  if (is_process_stopping(tracee->process)) return;
  set_standing(tracee, STOPPING);
  const int thread = tracee->thread;
  verdict->line[verdict->length < VERDICT_SIZE ? verdict->length : VERDICT_SIZE - 1] = 0;
  const long written =
      copy(SYS_process_vm_writev, thread, verdict, (uintptr_t)&last_words, sizeof *verdict);
  const uint64_t all = ~UINT64_C(0);
  uintptr_t words[TRACED_WORDS];
  if (written == -EFAULT || !get_registers(thread, words) ||
      CALL(SYS_ptrace, PTRACE_SETSIGMASK, thread, sizeof all, &all) != 0) {
    CALL(SYS_kill, thread, SIGNAL_KILL);
    return;
  }
  words[TRACED_PC] = (uintptr_t)(is_error(written) || is_blind ? stop_for_blindness : ending);
  words[TRACED_SP] = (uintptr_t)last_stack + sizeof last_stack;
  skip_call(thread, words, is_at_entry);
}

static int has_other_abi(const struct ptrace_syscall_info* call) {
  const int number = (int)call->seccomp.nr;
  return call->arch != NATIVE_ABI || (number >= 0 && (number & FOREIGN_CALL_BIT) != 0);
}

static int is_permitted(const struct tracee* tracee, const struct ptrace_syscall_info* call,
                        struct verdict* verdict) {
  if (has_other_abi(call)) {
    say(verdict, "bastion: call-type: syscall_");
    say_number(verdict, (uint32_t)call->seccomp.nr);
    say(verdict, ": it was made through another ABI than the program's");
    return 0;
  }
  if (!holds_call(&policy->sensitive, tracee->number) ||
      is_exempt(tracee, call->instruction_pointer))
    return 1;
  uintptr_t words[TRACED_WORDS];
  if (!get_registers(tracee->thread, words)) return 0;
  const struct suspect suspect = {
      .policy = policy,
      .space = space_of(tracee),
      .number = tracee->number,
      .arguments = tracee->arguments,
      .start = {call->instruction_pointer, call->stack_pointer, words[TRACED_FP],
                traced_link(words)},
      .read = read_tracee,
      .process = tracee->thread,
  };
  return check_call(&suspect, verdict) && !is_blind;
}

static int child_shares_memory(const struct tracee* tracee) {
  uint64_t flags = tracee->number == SYSCALL_VFORK ? SHARES_MEMORY : 0;
  if (tracee->number == SYS_clone) flags = tracee->arguments[0];
  if (tracee->number == SYS_clone3 && tracee->standing == CHECKED) {
    copy(SYS_process_vm_readv, tracee->thread, &flags, tracee->arguments[0], sizeof flags);
  }
  return (flags & SHARES_MEMORY) != 0;
}

// True if it has dealt with the thread. A program that is being checked has no say.
static int grants_request(struct tracee* tracee) {
  if (tracee->number != SYS_dup3 || tracee->arguments[3] != REQUEST_COOKIE) return 0;
  const long request = tracee->arguments[4];
  if (tracee->standing == STARTING && request == REQUEST_CHECKS) {
    set_standing(tracee, CHECKED);
    answer(tracee, 0);
    return 1;
  }
  if (tracee->standing == UNCHECKED && request == REQUEST_RELEASE) {
    if (CALL(SYS_ptrace, PTRACE_DETACH, tracee->thread) == 0) remove_tracee(tracee);
    return 1;
  }
  if (tracee->standing == UNCHECKED && request == REQUEST_PASSAGE) set_standing(tracee, PASSING);
  return 0;
}

// It stops again at the call's end if that tells the monitor something.
static void let_call(struct tracee* tracee) {
  if (spawns(tracee->number)) {
    set_spawning(tracee, 1);
    tracee->child_shares_memory = child_shares_memory(tracee);
  }
  const int maps_code = tracee->standing == CHECKED && may_map_code(tracee->number) &&
                        (tracee->arguments[2] & PROTECT_EXECUTE) != 0;
  CALL(SYS_ptrace, maps_code || tracee->is_spawning ? PTRACE_SYSCALL : PTRACE_CONT, tracee->thread);
}

void on_call(struct tracee* tracee) {
  // Each call of this monitor's may itself be stopped by an earlier one, so fewer is much faster.
  if (tracee->standing == PASSING) {
    CALL(SYS_ptrace, PTRACE_CONT, tracee->thread);
    return;
  }
  struct ptrace_syscall_info call;
  const long size = CALL(SYS_ptrace, PTRACE_GET_SYSCALL_INFO, tracee->thread, sizeof call, &call);
  if (is_error(size)) {
    answer(tracee, -ENOSYS);
    return;
  }
  tracee->number = has_other_abi(&call) ? NO_CALL : (int)call.seccomp.nr;
  for (int i = 0; i < 6; ++i) tracee->arguments[i] = (long)call.seccomp.args[i];
  if (grants_request(tracee)) return;
  struct verdict verdict;
  verdict.length = 0;
  is_blind = 0;
  if (tracee->standing == CHECKED && !is_permitted(tracee, &call, &verdict)) {
    send_to(tracee, stop_for_verdict, &verdict, 1);
  } else if (tracee->standing == STOPPING && !is_needed_to_stop(tracee->number)) {
    CALL(SYS_kill, tracee->thread, SIGNAL_KILL);
  } else if (call.seccomp.ret_data != FILTER_MARK) {
    answer(tracee, -ENOSYS);  // the program's own filter asked for a tracer, and it has none
  } else {
    let_call(tracee);
  }
}

void on_return(struct tracee* tracee) {
  struct ptrace_syscall_info call;
  const char *reason = NULL, *detail = "";
  if (tracee->is_spawning) {
    set_spawning(tracee, 0);
  } else if (CALL(SYS_ptrace, PTRACE_GET_SYSCALL_INFO, tracee->thread, sizeof call, &call) > 0 &&
             !call.exit.is_error) {
    reason = follow_mapping(tracee, call.exit.rval, &detail);
  }
  if (reason == NULL) {
    CALL(SYS_ptrace, PTRACE_CONT, tracee->thread);
    return;
  }
  struct verdict verdict;
  verdict.length = 0;
  say(&verdict, reason);
  say(&verdict, detail);
  is_blind = 0;
  send_to(tracee, stop_for_failure, &verdict, 0);
}

// The kernel wakes a traced thread even for a signal that it ignores. Those of job control end a
// call with EINTR without a tracer too.
void on_signal(const struct tracee* tracee, int signal) {
  enum { CONTINUE = 18, LAST_STOP = 22 };
  uintptr_t words[TRACED_WORDS];
  if ((signal < CONTINUE || signal > LAST_STOP) && get_registers(tracee->thread, words) &&
      restart_unless_handled(words)) {
    set_registers(tracee->thread, words);
  }
  CALL(SYS_ptrace, PTRACE_CONT, tracee->thread, 0, signal);
}
