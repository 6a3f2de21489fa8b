// Keeps the log's descriptor and the program apart.
//
// It has a high number, beyond the program's soft limit where the hard one allows, and moves on
// when the program comes near or asks for that number. To the program it is not open.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <linux/magic.h>
#include <linux/sched.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/statfs.h>

#include "freestanding.h"
#include "rewriters/syscall_hook/plugins/journal/journal.h"

enum {
  FIRST_CHOICE = 1024,  // no higher, since fork copies the table up to there
  HIGHEST = 1 << 28,
  NEAR = 256,  // one message can bring 253 descriptors
  NEVER_OPEN = 0x7fffffff,
  UNSHARE_FIRST = 2,  // CLOSE_RANGE_UNSHARE
};

static _Atomic int shared_descriptor = NO_DESCRIPTOR;

int journal_descriptor(const struct thread* self) {
  return self->own_descriptor != 0 ? self->own_descriptor : shared_descriptor;
}

void set_journal_descriptor(int descriptor) { shared_descriptor = descriptor; }

static bool is_open(long descriptor) { return SYSTEM(fcntl, descriptor, F_GETFD) >= 0; }

// Takes the first free number from `wish` on, or else the last one above `floor`.
static int copy_to(int descriptor, long wish, long floor) {
  struct rlimit limit;
  if (SYSTEM(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) != 0) return NO_DESCRIPTOR;
  const long end = limit.rlim_max < HIGHEST ? (long)limit.rlim_max : HIGHEST;
  long place = wish;
  while (place < end && is_open(place)) ++place;
  if (place >= end) {
    place = end - 1;
    while (place > floor && is_open(place)) --place;
  }
  if (place <= floor) return NO_DESCRIPTOR;
  const bool beyond = (rlim_t)place >= limit.rlim_cur;
  const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
  if (beyond) SYSTEM(prlimit64, 0, RLIMIT_NOFILE, &raised, NULL);
  const long copy = SYSTEM(fcntl, descriptor, F_DUPFD_CLOEXEC, place);
  if (beyond) SYSTEM(prlimit64, 0, RLIMIT_NOFILE, &limit, NULL);
  return copy < 0 ? NO_DESCRIPTOR : (int)copy;
}

int copy_aside(int descriptor) { return copy_to(descriptor, FIRST_CHOICE, 2); }

static void replace(struct thread* self, int old, int new) {
  int expected = old;
  if (self->own_descriptor != 0) {
    self->own_descriptor = new;
  } else if (atomic_compare_exchange_strong(&shared_descriptor, &expected, new)) {
    for (struct thread* other = NULL; (other = next_thread(other)) != NULL;) {
      const long pause[2] = {0, 100000};
      while (other->writing_to == old && other->own_descriptor == 0 &&
             other->process == self->process) {
        SYSTEM(nanosleep, pause);
      }
    }
  } else {
    old = new;  // another thread was first
  }
  SYSTEM(close, old);
}

// If no other number is free, the program gets this one and the log ends.
static void give_way(struct thread* self, int ours) {
  replace(self, ours, copy_to(ours, ours + 1L, 2));
}

static void keep_distance(struct thread* self, long theirs) {
  static _Atomic int highest_possible;
  const int ours = journal_descriptor(self);
  if (theirs < ours - NEAR || theirs > ours || ours == highest_possible) return;
  const int moved = copy_to(ours, 2L * ours, ours);
  if (moved == NO_DESCRIPTOR) {
    highest_possible = ours;
  } else {
    replace(self, ours, moved);
  }
}

static long close_around(struct rewritelab_call* call, struct thread* self, uint32_t ours) {
  const uint32_t first = call->arguments[0];
  const uint32_t last = call->arguments[1];
  const long flags = call->arguments[2];
  const bool within = first <= ours && ours <= last;
  if (within && first < ours) call->arguments[1] = ours - 1;
  if (within && first == ours) call->arguments[0] = call->arguments[1] = NEVER_OPEN;
  const long result = rewritelab_perform(call);
  if (result != 0) return result;
  if (within && ours < last) SYSTEM(close_range, ours + 1, last, flags);
  if (flags & UNSHARE_FIRST) self->own_descriptor = (int)ours;
  return 0;
}

static bool lists_own_descriptors(struct thread* self, long folder) {
  struct statfs system;
  struct line path;
  char target[64] = {0};
  if (SYSTEM(fstatfs, folder, &system) != 0 || system.f_type != PROC_SUPER_MAGIC) return false;
  start_line(&path, sizeof target);
  PRINT(&path, "/proc/self/fd/%d", folder);
  path.text[path.length] = 0;
  const long length = SYSTEM(readlinkat, AT_FDCWD, path.text, target, sizeof target);
  start_line(&path, sizeof target);
  PRINT(&path, "/proc/%d/", self->process);
  return length > 3 && memcmp(target, path.text, path.length) == 0 &&
         memcmp(target + length - 3, "/fd", 3) == 0;
}

static long list_without(struct rewritelab_call* call, struct thread* self, int ours) {
  enum { LENGTH_OFFSET = 16, NAME_OFFSET = 19 };
  char* entries = (char*)call->arguments[1];
  const long size = rewritelab_perform(call);
  uint16_t length = 0;
  for (long at = 0; at < size; at += length) {
    memcpy(&length, entries + at + LENGTH_OFFSET, sizeof length);
    const char* name = entries + at + NAME_OFFSET;
    long number = 0;
    for (; *name >= '0' && *name <= '9' && number <= ours; ++name)
      number = (10 * number) + (*name - '0');
    if (*name != 0 || number != ours || !lists_own_descriptors(self, (int)call->arguments[0]))
      continue;
    if (size == length) return rewritelab_perform(call);  // zero would mean the end
    memmove(entries + at, entries + at + length, size - at - length);
    return size - length;
  }
  return size;
}

static long perform_on_descriptors(struct rewritelab_call* call,
                                   const struct call_signature* signature, struct thread* self,
                                   int ours) {
  long* arguments = call->arguments;
  const bool replaces = signature->id == CALL_dup2 || signature->id == CALL_dup3;
  for (int i = 0; i < signature->count; ++i) {
    const struct argument_type* argument = &signature->arguments[i];
    if ((int)arguments[i] != ours || argument->extent != EXTENT_VALUE) continue;
    if (replaces && i == 1) {
      give_way(self, ours);
    } else if (argument->type == TYPE_DESCRIPTOR || argument->type == TYPE_DIRECTORY) {
      arguments[i] = NEVER_OPEN;
    }
  }
  if (signature->id == CALL_close_range) return close_around(call, self, ours);
  if (signature->id == CALL_getdents64) return list_without(call, self, ours);
  if (signature->id == CALL_fcntl && signature->result == RESULT_DESCRIPTOR) {
    (int)arguments[2] == ours ? give_way(self, ours) : keep_distance(self, (int)arguments[2]);
  }
  const long result = rewritelab_perform(call);
  if (result < 0) return result;
  if (signature->result == RESULT_DESCRIPTOR) keep_distance(self, result);
  switch (signature->id) {
    case CALL_pipe:
    case CALL_pipe2: keep_distance(self, ((const int*)arguments[0])[1]); break;
    case CALL_socketpair: keep_distance(self, ((const int*)arguments[3])[1]); break;
    case CALL_unshare:
      if (arguments[0] & CLONE_FILES) self->own_descriptor = ours;
      break;
    case CALL_setrlimit:
      if ((int)arguments[0] == RLIMIT_FSIZE) examine_journal();
      break;
    case CALL_prlimit64:
      if ((int)arguments[1] == RLIMIT_FSIZE) examine_journal();
      break;
  }
  return result;
}

long perform_beside_journal(struct rewritelab_call* call, const struct call_signature* signature,
                            struct thread* self) {
  switch (signature->id) {
    case CALL_fork:
    case CALL_vfork:
    case CALL_clone:
    case CALL_clone3: return perform_spawn(call, self);
    case CALL_execve:
    case CALL_execveat: return perform_exec(call, self);
    case CALL_exit: return perform_exit(call, self);
  }
  const int ours = journal_descriptor(self);
  return ours == NO_DESCRIPTOR ? rewritelab_perform(call)
                               : perform_on_descriptors(call, signature, self, ours);
}
