// The monitor's records of threads, and of the address spaces that they share.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/monitor/tracing.h"

enum { BUCKETS = 1024, BATCH = 256 };

struct shared_space {
  long users;
  struct space space;
};

static struct tracee *buckets[BUCKETS], *unused;
static int spawning, held;

// The kernel then kills every tracee.
static void* allocate(size_t size) {
  const long memory = CALL(SYS_mmap, 0, size, PROTECT_READ_WRITE, MAP_UNRESERVED_MEMORY, -1);
  if (is_error(memory)) give_up("the monitor is out of memory", "");
  return (void*)memory;
}

static struct tracee** link_to(int thread) {
  struct tracee** link = &buckets[thread % BUCKETS];
  while (*link != NULL && (*link)->thread != thread) link = &(*link)->next;
  return link;
}

struct tracee* find_tracee(int thread) { return *link_to(thread); }

struct tracee* add_tracee(int thread) {
  if (unused == NULL) {
    unused = allocate(BATCH * sizeof *unused);
    for (int i = 1; i < BATCH; ++i) unused[i - 1].next = &unused[i];
  }
  struct tracee* tracee = unused;
  unused = tracee->next;
  *tracee = (struct tracee){.thread = thread, .process = thread, .standing = UNCHECKED};
  return *link_to(thread) = tracee;
}

void set_standing(struct tracee* tracee, enum standing standing) {
  held += (standing == HELD) - (tracee->standing == HELD);
  tracee->standing = standing;
}

void remove_tracee(struct tracee* tracee) {
  set_standing(tracee, UNCHECKED);
  set_spawning(tracee, 0);
  drop_space(tracee);
  *link_to(tracee->thread) = tracee->next;
  tracee->next = unused;
  unused = tracee;
}

struct space* space_of(const struct tracee* tracee) { return &tracee->memory->space; }

// The unused regions are most of it, and their pages stay untouched.
void copy_space(struct tracee* tracee, const struct space* space) {
  tracee->memory = allocate(sizeof *tracee->memory);
  tracee->memory->users = 1;
  __builtin_memcpy(space_of(tracee), space,
                   offsetof(struct space, regions) + (space->count * sizeof *space->regions));
}

void share_space(struct tracee* tracee, const struct tracee* other) {
  tracee->memory = other->memory;
  ++tracee->memory->users;
}

void drop_space(struct tracee* tracee) {
  if (tracee->memory != NULL && --tracee->memory->users == 0) {
    CALL(SYS_munmap, tracee->memory, sizeof *tracee->memory);
  }
  tracee->memory = NULL;
}

void set_spawning(struct tracee* tracee, int is_spawning) {
  spawning += is_spawning - tracee->is_spawning;
  tracee->is_spawning = is_spawning;
}

// Such a child has not run yet, so it is as if its parent had been killed a moment earlier.
void end_orphans(void) {
  for (int i = 0; i < BUCKETS && spawning == 0 && held != 0; ++i) {
    for (const struct tracee* each = buckets[i]; each != NULL; each = each->next) {
      if (each->standing == HELD) CALL(SYS_kill, each->thread, SIGNAL_KILL);
    }
  }
}

int is_process_stopping(int process) {
  for (int i = 0; i < BUCKETS; ++i) {
    for (const struct tracee* each = buckets[i]; each != NULL; each = each->next) {
      if (each->process == process && each->standing == STOPPING) return 1;
    }
  }
  return 0;
}
