// Lets related processes run on one copy of a new layout's bodies.
//
// A descriptor would be visible to the program, and could not reach a sibling. So the copy is a
// System V segment, which is known by its number and vanishes with its last user. Any process can
// derive the same bytes, so whatever goes wrong here costs only memory.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

enum { REMOVE = 0, DESCRIBE = 2, OWNER_ONLY = 0600, READ_ONLY = 010000, REPLACING = 040000 };
enum { MOST_WAITS = 200 };

struct segment_description {
  uint32_t key, owner, group, creator, others[8];
  uint64_t size, rest[7];
};

static int is_shared(const struct process* process) {
  return (process->flags & LAYOUT_ON_CRASH) != 0 && process->relatives->have_forked;
}

// Relatives take turns, so that an older layout is never published over a newer one. The wait has
// an end, since the one whose turn it is may have been stopped.
void begin_turn(struct process* process) {
  const long patience[] = {0, 10000000};
  int* turn = &process->relatives->turn;
  for (int waits = 0, holder = 0; is_shared(process); ++waits) {
    if (__atomic_compare_exchange_n(turn, &holder, process->id, 0, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST)) {
      return;
    }
    if (waits < MOST_WAITS && !is_gone(holder, holder)) {
      system_call(SYSCALL_FUTEX, (long)turn, FUTEX_WAIT, holder, (long)patience, 0, 0);
      holder = 0;
    }
  }
}

void end_turn(struct process* process) {
  if (!is_shared(process)) return;
  int holder = process->id;
  __atomic_store_n(&process->relatives->published_generation, process->generation,
                   __ATOMIC_RELEASE);
  __atomic_compare_exchange_n(&process->relatives->turn, &holder, 0, 0, __ATOMIC_SEQ_CST,
                              __ATOMIC_SEQ_CST);
  system_call(SYSCALL_FUTEX, (long)&process->relatives->turn, FUTEX_WAKE, 1, 0, 0, 0);
}

static int is_published(const struct process* process) {
  return __atomic_load_n(&process->relatives->published_generation, __ATOMIC_ACQUIRE) ==
         process->generation;
}

static int* segment_of(struct process* process, const struct placed_module* module) {
  return &process->relatives->segments[module - process->modules];
}

static int attach(int segment, const struct placed_module* module, int flags) {
  return system_call(SYSCALL_SHMAT, segment, (long)module->block, REPLACING | flags, 0, 0, 0) ==
         (long)module->block;
}

// A worker that runs as another user must not be able to hand its master code.
int attach_block(struct process* process, struct placed_module* module, uint64_t mark) {
  if (!is_shared(process) || !is_published(process)) return 0;
  const int segment = __atomic_load_n(segment_of(process, module), __ATOMIC_ACQUIRE);
  struct segment_description description;
  description.creator = description.size = 0;
  return system_call(SYSCALL_SHMCTL, segment, DESCRIBE, (long)&description, 0, 0, 0) == 0 &&
         description.creator == system_call(SYSCALL_GETEUID, 0, 0, 0, 0, 0, 0) &&
         description.size == module->block_end - module->block &&
         attach(segment, module, READ_ONLY) && *(const volatile uint64_t*)module->block == mark;
}

// The block's mark is written last, so nobody takes it for finished before it is.
int create_shared_block(struct process* process, struct placed_module* module) {
  if (!is_shared(process)) return 0;
  const long segment = system_call(SYSCALL_SHMGET, 0, (long)(module->block_end - module->block),
                                   OWNER_ONLY, 0, 0, 0);
  if (is_error(segment)) return 0;
  const int attached = attach((int)segment, module, 0);
  system_call(SYSCALL_SHMCTL, segment, REMOVE, 0, 0, 0, 0);
  if (attached) __atomic_store_n(segment_of(process, module), (int)segment, __ATOMIC_RELEASE);
  return attached;
}
