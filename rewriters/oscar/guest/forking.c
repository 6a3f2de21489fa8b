// Gives a forked child a heap of its own, which shared memory would not (§3.7.1).
//
// The thesis wraps the function fork. This wraps the system call, since a C library's child writes
// to the heap before that function returns. The copy is made first, so the parent need not wait.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { SHARES_MEMORY = 0x100, SUSPENDS_PARENT = 0x4000 };

static int has_threads;
static int forker, forker_has_lock;  // the first is a process, while its copy is waiting

// False if the call makes no child.
static int read_flags(const struct rewritelab_call* call, uint64_t* flags) {
  *flags = 0;
  switch (call->number) {
#ifdef SYS_fork
    case SYS_fork: return 1;
    case SYS_vfork: *flags = SHARES_MEMORY | SUSPENDS_PARENT; return 1;
#endif
    case SYS_clone: *flags = (uint32_t)call->arguments[0]; return 1;
    case SYS_clone3:
      return rewritelab_read(flags, call->arguments[0], sizeof *flags) == sizeof *flags;
    default: return 0;
  }
}

static int makes_copy(const struct rewritelab_call* call) {
  uint64_t flags = 0;
  if (!read_flags(call, &flags)) return 0;
  if ((flags & (SHARES_MEMORY | SUSPENDS_PARENT)) == SHARES_MEMORY) has_threads = 1;
  return (flags & SHARES_MEMORY) == 0 || ((flags & SUSPENDS_PARENT) != 0 && vfork_copies());
}

static void finish(void) {
  forker = 0;
  if (forker_has_lock) release_lock(&heap_lock);
}

static void settle_in_child(void) {
  has_threads = 0;
  drop_refreshed();
  adopt_copy();
  remap_cells();
  finish();
}

void rewritelab_on_child(const struct rewritelab_call* clone) {
  if (forker != 0 && forker != process_id() && makes_copy(clone)) settle_in_child();
}

int answers_fork(struct rewritelab_call* call, long* result) {
  if (!makes_copy(call)) return 0;
  // A signal handler may fork, and may have interrupted the only thread in the allocator.
  const int locks = has_threads || heap_lock == LOCK_FREE;
  if (locks) take_lock(&heap_lock);
  forker_has_lock = locks;
  while (!copy_canonical()) {
    discard_copy();
    make_room();
  }
  forker = process_id();
  *result = rewritelab_perform(call);
  if (*result == 0) {
    settle_in_child();
  } else {
    discard_copy();
    finish();
  }
  return 1;
}
