// Keeps the program's signal actions and masks as it set them, while the kernel has the runtime's.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

enum { BAD_ARGUMENT = -22 };

void live_signal_entry(void);  // in guest.S

static int is_wrapped(const struct process* process, int signal,
                      const struct signal_action* action) {
  return action->handler > HANDLER_IGNORE || (process->watched_signals & signal_bit(signal)) != 0;
}

long install_action(struct process* process, int signal, const struct signal_action* action) {
  struct signal_action real = *action;
  if (is_wrapped(process, signal, action)) {
    if (action->handler <= HANDLER_IGNORE) {
      real = action_for((uintptr_t)live_signal_entry,
                        ACTION_RESTARTS | (signal == process->own_signal ? 0 : ACTION_ON_STACK));
    }
    real.handler = (uintptr_t)live_signal_entry;
    real.flags = (real.flags | ACTION_WITH_INFORMATION) & ~ACTION_ONCE;
    real.mask = ~UINT64_C(0);
  }
  const long result = set_action(signal, &real, NULL);
  if (result != 0) return result;
  process->actions[signal] = *action;
  process->actions[signal].mask &= ~UNBLOCKABLE_SIGNALS;
  return 0;
}

void start_live_signals(struct process* process) {
  process->watched_signals = signal_bit(process->own_signal);
  if ((process->flags & LAYOUT_ON_CRASH) != 0) process->watched_signals |= CRASH_SIGNALS;
  if ((process->flags & LAYOUT_KEEPS_OFFSETS) != 0)
    process->watched_signals |= signal_bit(SIGNAL_FAULT);
  for (int signal = 1; signal <= LAST_SIGNAL; ++signal) {
    struct signal_action inherited;
    if ((process->watched_signals & signal_bit(signal)) == 0) continue;
    if (set_action(signal, NULL, &inherited) == 0) install_action(process, signal, &inherited);
  }
}

static long exchange_action(struct process* process, int signal, const struct signal_action* action,
                            struct signal_action* old) {
  struct signal_action previous, wanted;
  long result = set_action(signal, NULL, &previous);
  if (result != 0) return result;
  if (previous.handler > HANDLER_IGNORE && is_wrapped(process, signal, &process->actions[signal]) &&
      placed_module_at(process, previous.handler) != NULL) {
    previous = process->actions[signal];
  }
  if (action != NULL) {
    wanted = *action;
    // A child of vfork has actions of its own, and its parent's table.
    result = current_thread(process) == &process->borrower
                 ? set_action(signal, &wanted, NULL)
                 : install_action(process, signal, &wanted);
  }
  if (result == 0 && old != NULL) *old = previous;
  return result;
}

// With every signal blocked this changes nothing, and has the kernel try the two pointers.
static long probe(const void* readable, void* writable) {
  return system_call(SYSCALL_RT_SIGPROCMASK, SIGNALS_BLOCK, (long)readable, (long)writable,
                     sizeof(uint64_t), 0, 0);
}

void change_live_action(struct saved_registers* registers) {
  const uint64_t mask = block_signals();
  const struct signal_action* action = (const struct signal_action*)argument(registers, 1);
  struct signal_action* old = (struct signal_action*)argument(registers, 2);
  long result = argument(registers, 3) != sizeof mask ? BAD_ARGUMENT
                                                      : probe(action, old == action ? NULL : old);
  if (result == 0)
    result = exchange_action(this_process(), (int)argument(registers, 0), action, old);
  *call_result(registers) = result;
  registers->finished = 1;
  set_signal_mask(mask);
}

uint64_t apparent_mask(const struct process* process, const struct thread* thread, uint64_t real) {
  const uint64_t own = signal_bit(process->own_signal);
  return (real & ~own) | (thread->blocks_own_signal ? own : 0);
}

uint64_t adopt_mask(struct process* process, struct thread* thread, uint64_t apparent) {
  const uint64_t own = signal_bit(process->own_signal);
  if (thread == &process->borrower) return apparent;
  thread->blocks_own_signal = (apparent & own) != 0;
  thread->holds_own_signal &= thread->blocks_own_signal;
  return thread->holds_own_signal ? apparent : apparent & ~own;
}

static long exchange_mask(uint64_t* mask, int how, const uint64_t* set, uint64_t* old) {
  const uint64_t previous = *mask;
  if (set != NULL) {
    const long result = probe(set, NULL);
    if (result != 0) return result;
    if (how < SIGNALS_BLOCK || how > SIGNALS_SET) return BAD_ARGUMENT;
    *mask = how == SIGNALS_SET ? *set : how == SIGNALS_BLOCK ? previous | *set : previous & ~*set;
  }
  const long result = old == NULL ? 0 : probe(NULL, old);
  if (old != NULL && result == 0) *old = previous;
  return result;
}

void change_live_mask(struct saved_registers* registers) {
  uint64_t mask = block_signals();
  struct process* process = this_process();
  struct thread* thread = current_thread(process);
  if (thread != &process->borrower) mask = apparent_mask(process, thread, mask);
  *call_result(registers) = argument(registers, 3) != sizeof mask
                                ? BAD_ARGUMENT
                                : exchange_mask(&mask, (int)argument(registers, 0),
                                                (const uint64_t*)argument(registers, 1),
                                                (uint64_t*)argument(registers, 2));
  registers->finished = 1;
  set_signal_mask(adopt_mask(process, thread, mask));
}
