// A record for each thread. The thread pointer is the program's, so records are found by the
// thread's ID, and a lone thread's without asking for it.
//
// A child cannot tell who made it. Its parent hands it a ticket, in an argument that no spawning
// call uses.
// SPDX-License-Identifier: MIT
#include <asm/unistd.h>
#include <linux/sched.h>
#include <stdatomic.h>

#include "rewriters/syscall_hook/plugins/journal/journal.h"

enum { BUCKETS = 64, MOST_THREADS = 32768, TICKET_ARGUMENT = 5 };

union ticket {
  long word;
  struct {
    uint32_t lineage;
    int descriptor : 30;
    bool shares_memory : 1, own_table : 1;
  };
};

_Atomic bool crowded;

static struct thread records[MOST_THREADS];
static _Atomic size_t used;
static _Atomic(struct thread*) buckets[BUCKETS];
static struct thread* _Atomic alone;

static struct thread* find(int id) {
  struct thread* thread = buckets[id % BUCKETS];
  while (thread != NULL && thread->id != id) thread = thread->next;
  return thread;
}

// A record stays in its bucket for good, so lists can be walked without a lock.
static struct thread* claim(int id) {
  _Atomic(struct thread*)* bucket = &buckets[id % BUCKETS];
  for (struct thread* thread = *bucket; thread != NULL; thread = thread->next) {
    int free = 0;
    if (thread->id == id || atomic_compare_exchange_strong(&thread->id, &free, id)) return thread;
  }
  const size_t index = used++;
  if (index >= MOST_THREADS)
    rewritelab_fail("this plugin can follow at most 32768 threads at once");
  struct thread* thread = &records[index];
  thread->id = id;
  thread->next = *bucket;
  while (!atomic_compare_exchange_weak(bucket, &thread->next, thread)) {
  }
  return thread;
}

static struct thread* enroll(uint32_t lineage, int own_descriptor) {
  struct thread* thread = claim((int)SYSTEM(gettid, 0));
  thread->history = (struct history){.lineage = lineage};
  thread->own_descriptor = own_descriptor;
  thread->letter = 0;
  thread->writing_to = 0;
  thread->state = 0;
  thread->pending = NULL;
  thread->process = (int)SYSTEM(getpid, 0);
  return thread;
}

struct thread* this_thread(void) {
  struct thread* thread = alone;
  if (thread != NULL) return thread;
  if (used == 0) return alone = enroll(0, 0);
  thread = find((int)SYSTEM(gettid, 0));
  return thread != NULL ? thread : enroll(0, 0);
}

struct thread* next_thread(struct thread* thread) {
  for (thread = thread == NULL ? records : thread + 1; thread < records + used; ++thread) {
    if (thread->id != 0) return thread;
  }
  return NULL;
}

static void forget_thread(struct thread* thread) {
  thread->process = 0;
  thread->writing_to = 0;
  thread->id = 0;
}

static void adopt(union ticket ticket) {
  if (ticket.shares_memory) {
    enroll(ticket.lineage, ticket.own_table ? ticket.descriptor : 0);
    return;
  }
  for (struct thread* other = NULL; (other = next_thread(other)) != NULL;) forget_thread(other);
  if (ticket.own_table) set_journal_descriptor(ticket.descriptor);
  alone = enroll(ticket.lineage, 0);
}

void rewritelab_on_child(const struct rewritelab_call* clone) {
  adopt((union ticket){clone->arguments[TICKET_ARGUMENT]});
}

static uint64_t flags_of(const struct rewritelab_call* call) {
  uint64_t flags = 0;
  switch (signature_of(call->number)->id) {
    case CALL_clone: return call->arguments[0];
    case CALL_vfork: return CLONE_VM | CLONE_VFORK;
    case CALL_clone3: rewritelab_read(&flags, call->arguments[0], sizeof flags); break;
  }
  return flags;
}

static uint32_t lineage_of_next_child(const struct history* history) {
  const uint64_t mixed =
      ((uint64_t)history->lineage << 32 | (history->children + 1)) * 0x9e3779b97f4a7c15;
  return ((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9) >> 32;
}

long perform_spawn(struct rewritelab_call* call, struct thread* parent) {
  const uint64_t flags = flags_of(call);
  const union ticket ticket = {
      .lineage = lineage_of_next_child(&parent->history),
      .descriptor = journal_descriptor(parent),
      .shares_memory = flags & CLONE_VM,
      .own_table = parent->own_descriptor != 0 || ((flags & CLONE_VM) && !(flags & CLONE_FILES)),
  };
  const bool was_alone = alone != NULL;
  const bool was_crowded = atomic_exchange(&crowded, true);
  if (ticket.shares_memory) alone = NULL;
  call->arguments[TICKET_ARGUMENT] = ticket.word;
  const long result = rewritelab_perform(call);
  if (result == 0) {
    adopt(ticket);
    return 0;
  }
  if (result < 0) {
    if (!was_crowded) crowded = false;
    if (was_alone) alone = parent;
    return result;
  }
  if (!(call->flags & REWRITELAB_FROM_DEFENSE)) ++parent->history.children;
  if (ticket.shares_memory && (flags & CLONE_VFORK)) {
    struct thread* child = find((int)result);
    if (child != NULL && child != parent) forget_thread(child);
  }
  return result;
}

long perform_exit(struct rewritelab_call* call, struct thread* self) {
  const struct history history = self->history;
  if (alone == NULL) forget_thread(self);
  const long result = rewritelab_perform(call);
  this_thread()->history = history;
  return result;
}
