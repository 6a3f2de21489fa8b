// Remembers which of the hook's own signals each thread believes that it blocks.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/runtime.h"

enum { MOST_THREAD_IDS = 4 << 20 };

struct beliefs {
  uint16_t blocked, pending;  // as in a mask
};

// By thread id. Most programs never need it.
static struct beliefs* table;

static struct beliefs* own_beliefs(int must_exist) {
  struct beliefs* all = __atomic_load_n(&table, __ATOMIC_ACQUIRE);
  if (all == NULL && must_exist) {
    struct beliefs* fresh = allocate(MOST_THREAD_IDS * sizeof *fresh);
    if (__atomic_compare_exchange_n(&table, &all, fresh, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
      all = fresh;
    } else {
      release((uintptr_t)fresh, MOST_THREAD_IDS * sizeof *fresh);
    }
  }
  return all == NULL ? NULL : &all[thread_id() % MOST_THREAD_IDS];
}

uint64_t apparent_mask(uint64_t real) {
  const struct beliefs* beliefs = own_beliefs(0);
  return (real & ~OWN_SIGNALS) | (beliefs == NULL ? 0 : beliefs->blocked);
}

static void send_pending(struct beliefs* beliefs, uint64_t signals) {
  for (int signal = 1; (beliefs->pending & signals) != 0; ++signal) {
    if ((beliefs->pending & signals & signal_bit(signal)) == 0) continue;
    beliefs->pending &= ~signal_bit(signal);
    system_call(SYSCALL_TGKILL, process_id(), thread_id(), signal, 0, 0, 0);
  }
}

static void believe(struct beliefs* beliefs, uint64_t mask) {
  beliefs->blocked = mask & OWN_SIGNALS;
  send_pending(beliefs, ~mask);
}

uint64_t adopt_mask(uint64_t apparent) {
  struct beliefs* beliefs = own_beliefs((apparent & OWN_SIGNALS) != 0);
  if (beliefs != NULL) believe(beliefs, apparent);
  return apparent & ~OWN_SIGNALS;
}

void hold_own_signal(int signal) { own_beliefs(1)->pending |= signal_bit(signal); }

// A signal handler that is finishing the call sets the mask itself.
static void unblock_own_signals(const struct slot* slot) {
  const uint64_t own = OWN_SIGNALS;
  if (slot->waiter != 0) return;
  system_call(SYSCALL_RT_SIGPROCMASK, SIGNALS_UNBLOCK, (long)&own, 0, sizeof own, 0, 0);
}

// The call is made as it is, and mended afterwards: the kernel is the judge of its pointers.
long perform_sigprocmask(struct slot* slot, const struct rewritelab_call* call) {
  const uint64_t* set = (const uint64_t*)call->arguments[1];
  uint64_t *old = (uint64_t*)call->arguments[2], wanted = 0;
  const int sets_first = set != NULL && old != NULL &&
                         read_program(&wanted, (uintptr_t)set, sizeof wanted) == sizeof wanted;
  const long result = hook_perform(slot, call);
  if (result != 0 && !(result == BAD_ADDRESS && sets_first)) return result;
  if (set != NULL && !sets_first) wanted = *set;
  if ((wanted & OWN_SIGNALS) != 0 && (int)call->arguments[0] != SIGNALS_UNBLOCK) {
    unblock_own_signals(slot);
  }

  struct beliefs* beliefs = own_beliefs((wanted & OWN_SIGNALS) != 0);
  if (beliefs == NULL) return result;
  const uint64_t before = beliefs->blocked;
  if (old != NULL && result == 0) *old |= before;
  if (set == NULL) return result;
  switch ((int)call->arguments[0]) {
    case SIGNALS_BLOCK: believe(beliefs, before | wanted); break;
    case SIGNALS_UNBLOCK: believe(beliefs, before & ~wanted); break;
    default: believe(beliefs, wanted);
  }
  return result;
}

// What is still pending afterwards comes to the handler again, and is held anew.
long perform_with_true_mask(struct slot* slot, const struct rewritelab_call* call) {
  struct beliefs* beliefs = own_beliefs(0);
  const uint64_t blocked = beliefs == NULL ? 0 : beliefs->blocked;
  if (blocked == 0) return hook_perform(slot, call);
  system_call(SYSCALL_RT_SIGPROCMASK, SIGNALS_BLOCK, (long)&blocked, 0, sizeof blocked, 0, 0);
  send_pending(beliefs, blocked);
  const long result = hook_perform(slot, call);
  unblock_own_signals(slot);
  return result;
}
