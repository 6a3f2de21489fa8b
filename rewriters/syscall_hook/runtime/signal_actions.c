// Keeps the program's signal actions as it set them, while the kernel has the hook's in front.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/runtime.h"

// Only for signals whose real handler is the hook's. The second is for children of vfork, which
// change their actions but share this memory.
static struct signal_action actions[2][LAST_SIGNAL + 1];

struct signal_action* program_actions(void) {
  return actions[process.borrowers != 0 && process_id() != process.id];
}

void lend_actions(void) {
  if (program_actions() != actions[1]) memcpy(actions[1], actions[0], sizeof actions[0]);
  __atomic_add_fetch(&process.borrowers, 1, __ATOMIC_RELAXED);
}

void keep_actions(void) {
  if (process.borrowers != 0 && system_call(SYSCALL_GETPPID, 0, 0, 0, 0, 0, 0) != process.id) {
    memcpy(actions[0], actions[1], sizeof actions[0]);
  }
}

static int is_own(int signal) { return (OWN_SIGNALS & signal_bit(signal)) != 0; }

// A plugin may want to hear of deaths. SIGCHLD to SIGURG, and SIGWINCH, cause none.
static int is_watched(int signal) {
  enum { CHILD = 17, WINDOW = 28 };
  return fixed.plugin.on_death != NULL && signal != SIGNAL_KILL && signal != WINDOW &&
         (signal < CHILD || signal > SIGNAL_URGENT);
}

static int is_wrapped(int signal, const struct signal_action* action) {
  return action->handler > HANDLER_IGNORE || is_own(signal) ||
         (action->handler == HANDLER_DEFAULT && is_watched(signal));
}

static struct signal_action wrapper_for(const struct signal_action* action) {
  struct signal_action real = *action;
  if (action->handler <= HANDLER_IGNORE) {
    real = action_for((uintptr_t)hook_signal_entry, ACTION_RESTARTS);
  }
  real.handler = (uintptr_t)hook_signal_entry;
  real.flags = (real.flags | ACTION_WITH_INFORMATION) & ~ACTION_ONCE;
  real.mask = ~UINT64_C(0);
  return real;
}

static void install(int signal, const struct signal_action* action, struct signal_action* old) {
  const struct signal_action real = is_wrapped(signal, action) ? wrapper_for(action) : *action;
  set_action(signal, &real, old);
}

static void watch_deaths(void) {
  for (int signal = 1; signal <= LAST_SIGNAL; ++signal) {
    struct signal_action action;
    if (!is_watched(signal) || is_own(signal) || set_action(signal, NULL, &action) != 0) continue;
    if (action.handler == HANDLER_DEFAULT) install(signal, &action, &program_actions()[signal]);
  }
}

void start_signals(void) {
  watch_deaths();
  static const struct signal_action by_default;
  install(SIGNAL_ILLEGAL, &by_default, &actions[0][SIGNAL_ILLEGAL]);
  install(SIGNAL_FAULT, &by_default, &actions[0][SIGNAL_FAULT]);
  const uint64_t own = OWN_SIGNALS;
  uint64_t inherited = 0;
  system_call(SYSCALL_RT_SIGPROCMASK, SIGNALS_UNBLOCK, (long)&own, (long)&inherited, sizeof own, 0,
              0);
  adopt_mask(inherited);
}

void reset_action(int signal) {
  struct signal_action* action = &program_actions()[signal];
  action->handler = HANDLER_DEFAULT;
  install(signal, action, NULL);
}

void forget_handlers(void) {
  watch_deaths();
  for (int signal = 1; signal <= LAST_SIGNAL; ++signal) {
    if (!is_own(signal)) continue;
    struct signal_action* action = &program_actions()[signal];
    *action = (struct signal_action){.handler = action->handler == HANDLER_IGNORE};
    install(signal, action, NULL);
  }
}

void show_ignored_signals(int really) {
  const struct signal_action* table = program_actions();
  for (int signal = 1; signal <= LAST_SIGNAL; ++signal) {
    if (!is_own(signal) || table[signal].handler != HANDLER_IGNORE) continue;
    const struct signal_action real = really ? table[signal] : wrapper_for(&table[signal]);
    set_action(signal, &real, NULL);
  }
}

long perform_sigaction(struct slot* slot, const struct rewritelab_call* call) {
  const int signal = (int)call->arguments[0];
  struct signal_action* old = (struct signal_action*)call->arguments[2];
  if (signal < 1 || signal > LAST_SIGNAL || call->arguments[3] != sizeof(uint64_t)) {
    return hook_perform(slot, call);
  }
  struct signal_action* kept = &program_actions()[signal];
  const struct signal_action previous = *kept;
  struct signal_action wanted;
  struct padded_action real;
  struct rewritelab_call changed = *call;
  const int wraps = call->arguments[1] != 0 &&
                    read_program(&wanted, call->arguments[1], sizeof wanted) == sizeof wanted &&
                    is_wrapped(signal, &wanted);
  if (wraps) {
    wanted.mask &= ~UNBLOCKABLE_SIGNALS;
    real = pad_action(wrapper_for(&wanted));
    changed.arguments[1] = (long)&real;
    *kept = wanted;
  }
  const long result = hook_perform(slot, &changed);
  // With a bad place for the old action, the kernel has taken the new one all the same.
  if (wraps && result != 0 && result != BAD_ADDRESS) *kept = previous;
  if (result == 0 && old != NULL && old->handler == (uintptr_t)hook_signal_entry) *old = previous;
  return result;
}
