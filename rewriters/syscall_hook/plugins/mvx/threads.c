// Lets one thread of each variant run at a time, and changes threads only within system calls.
//
// The leader's threads pass a baton, and a follower's run when an answer is addressed to them. So
// all variants see one order of all accesses to memory, even in a program with data races.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/mvx/mvx.h"
// After the plugin's header, which asks for Linux's extensions.
#include <sched.h>

// The kernel clears a thread's word some time after its last call, and pthread_join looks at it.
void resume(struct variant* variant, int thread) {
  variant->running = thread;
  for (int word = 0; variant->leaving != 0; yield()) {
    if (!fetch(&word, variant->leaving, sizeof word) || word == 0) variant->leaving = 0;
  }
}

static void pass_baton(void) {
  struct variant* variant = self;
  const uint32_t next = __atomic_add_fetch(&variant->ticket_served, 1, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&variant->next_ticket, __ATOMIC_SEQ_CST) != next)
    wake(&variant->ticket_served);
}

static void take_baton(struct variant* variant, int thread) {
  enum { PATIENCE = 6 };
  const uint32_t ticket = __atomic_fetch_add(&variant->next_ticket, 1, __ATOMIC_SEQ_CST);
  uint32_t served = 0, ticks = 0;
  while ((served = __atomic_load_n(&variant->ticket_served, __ATOMIC_SEQ_CST)) != ticket) {
    const long result = sleep_on(&variant->ticket_served, served, TICKS_PER_SECOND);
    ticks = result == -ETIMEDOUT ? ticks + TICKS_PER_SECOND : 0;
    if (ticks >= PATIENCE * variant->run->timeout)
      give_up("threads take turns at system calls, but one makes none; does it spin on another?");
  }
  resume(variant, thread);
}

long perform_in_turn(struct rewritelab_call* call) {
  struct variant* variant = self;
  const int thread = variant->running;
  if (variant->thread_count == 1) return rewritelab_perform(call);
  pass_baton();
  const long result = rewritelab_perform(call);
  take_baton(variant, thread);
  return result;
}

long start_thread(struct rewritelab_call* call) {
  const long flags = call->arguments[0];
  const long child_word = call->arguments[CLONE_CHILD_ARGUMENT];
  if (!(flags & CLONE_FILES) || flags & CLONE_VFORK)
    give_up_at_call("a thread must share its descriptors, and run beside its parent");
  if (self->thread_count == MOST_THREADS) give_up("a process can have at most 256 threads");
  struct thread* child = self->threads;
  while (child->exists) ++child;
  self->birth.thread = (int)(child - self->threads);
  STORE(self->newborn_waits, 0);
  long result = rewritelab_perform(call);
  if (result == REWRITELAB_RESTART || (is_failure(result) && is_leader())) return result;
  if (is_failure(result)) give_up("it cannot start a thread that the leader has started");
  if (!is_leader()) result = running()->result;

  *child = (struct thread){.exists = true,
                           .turn = child->turn,
                           .posted = self->steps,
                           .id = (int)result,
                           .cleared_word = flags & CLONE_CHILD_CLEARTID ? child_word : 0};
  ++self->thread_count;
  STORE(self->newborn_waits, 1);
  wake(&self->newborn_waits);
  while (LOAD(self->newborn_waits) == 1) sleep_on(&self->newborn_waits, 1, 0);
  if (flags & CLONE_PARENT_SETTID) *(int*)call->arguments[2] = child->id;
  if (flags & CLONE_CHILD_SETTID) *(int*)child_word = child->id;
  return result;
}

void enter_thread(void) {
  struct variant* variant = self;
  while (LOAD(variant->newborn_waits) != 1) sleep_on(&variant->newborn_waits, 0, 0);
  const int thread = variant->birth.thread;
  STORE(variant->newborn_waits, 2);
  wake(&variant->newborn_waits);
  if (variant->index != 0) return await_turn(variant, thread);
  take_baton(variant, thread);
  end_answer();
}

static void check_robust_locks(void) {
  const uintptr_t head = running()->robust_list;
  uintptr_t first = head;
  if (head != 0 && fetch(&first, head, sizeof first) && first != head)
    give_up_at_call("the kernel would not release a follower's robust mutexes");
}

void end_thread(struct rewritelab_call* call) {
  if (is_leader()) check_robust_locks();
  running()->exists = false;
  --self->thread_count;
  self->leaving = running()->cleared_word;
  if (is_leader()) {
    acknowledge();
    pass_baton();
  } else {
    post();
  }
  rewritelab_perform(call);
  for (;;) OWN(exit, call->arguments[0]);  // a signal has come too late
}
