// Flushes and locks the plugin's stdio streams on behalf of the program's calls.
//
// A stream's lock may never come: its holder can be waiting in `perform` for the very thread that
// wants it. So these functions wait only so long, where fflush would hang the program.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/libc/libc_support.h"
//
#include <time.h>

#include "stdio_impl.h"

enum { HELD_HERE = MAYBE_WAITERS - 1 };  // no thread has this ID
enum { YIELDS = 20, MILLISECONDS_FOR_FLOCKFILE = 50, MILLISECONDS = 2000 };

// From stdin on. `opened` is the head of musl's list, which leaves out the standard three.
static FILE* next_stream(FILE* stream, FILE* opened) {
  if (stream == stdin) return stdout;
  if (stream == stdout) return stderr;
  return stream == stderr ? opened : stream->next;
}

static int holder(const FILE* stream) { return stream->lock & ~MAYBE_WAITERS; }

static bool hold(FILE* stream) {
  for (int tries = 0; a_cas(&stream->lock, 0, HELD_HERE) != 0; ++tries) {
    if (stream->lock < 0 || (stream->flags & F_NOWR)) return false;
    if (holder(stream) == __pthread_self()->tid) return false;
    if (tries > YIELDS + (stream->lockcount ? MILLISECONDS_FOR_FLOCKFILE : MILLISECONDS)) {
      return false;
    }
    if (tries < YIELDS) {
      __syscall(SYS_sched_yield);
    } else {
      __syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000}, 0);
    }
  }
  return true;
}

void rewritelab_flush(unsigned first_descriptor, unsigned last_descriptor) {
  const int error = errno;
  FILE* opened = *__ofl_lock();
  for (FILE* stream = stdin; stream != NULL; stream = next_stream(stream, opened)) {
    const unsigned descriptor = (unsigned)stream->fd;
    if (descriptor < first_descriptor || descriptor > last_descriptor) continue;
    if (stream->wpos == stream->wbase) continue;
    const bool held = hold(stream);
    // One that flockfile keeps is at rest between the plugin's calls.
    const bool safe = held || stream->lockcount != 0 || stream->lock < 0;
    if (safe && stream->wpos != stream->wbase) stream->write(stream, NULL, 0);
    if (held) __unlockfile(stream);
  }
  __ofl_unlock();
  errno = error;
}

void rewritelab_before_stopping(void) { rewritelab_flush(0, UINT_MAX); }

static FILE* held_list;

void rewritelab_hold_streams(void) {
  held_list = *__ofl_lock();
  for (FILE* stream = stdin; stream != NULL; stream = next_stream(stream, held_list)) {
    hold(stream);
  }
}

void rewritelab_release_streams(void) {
  for (FILE* stream = stdin; stream != NULL; stream = next_stream(stream, held_list)) {
    if (holder(stream) == HELD_HERE) __unlockfile(stream);
  }
  __ofl_unlock();
}

void rewritelab_inherit_streams(int old_id, int new_id) {
  for (FILE* stream = stdin; stream != NULL; stream = next_stream(stream, held_list)) {
    if (stream->fd >= 0) stream->wpos = stream->wbase;  // the parent will write that
    if (holder(stream) == old_id) {
      stream->lock = new_id;
    } else if (stream->lock > 0) {
      stream->lock = 0;
      stream->lockcount = 0;
    }
  }
}
