// Opens the log and writes to it. There is no buffer: each line is one write, so that lines of
// several writers do not mix, and no ending of the program loses one.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <asm/ioctls.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "rewriters/syscall_hook/plugins/journal/journal.h"

enum { WHOLE_IN_A_PIPE = 4096, STANDARD_ERROR = 2 };

static size_t longest_line = LONGEST_LINE;
static bool is_terminal;
static _Atomic bool may_signal;  // a write can raise SIGPIPE, SIGXFSZ or SIGTTOU

void examine_journal(void) {
  const int descriptor = journal_descriptor(this_thread());
  struct stat status = {0};
  struct rlimit limit = {0};
  char settings[64];
  if (descriptor == NO_DESCRIPTOR) return;
  SYSTEM(fstat, descriptor, &status);
  SYSTEM(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
  const bool is_stream = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
  is_terminal = S_ISCHR(status.st_mode) && SYSTEM(ioctl, descriptor, TCGETS, settings) == 0;
  if (is_stream) longest_line = WHOLE_IN_A_PIPE;
  if (is_stream || is_terminal || limit.rlim_cur != RLIM_INFINITY) may_signal = true;
}

bool journal_is_terminal(void) { return is_terminal; }

void take_over_journal(int descriptor) {
  set_journal_descriptor(descriptor);
  examine_journal();
}

__attribute__((noreturn)) static void cannot_open(const char* plugin, const char* path, int error) {
  struct line line;
  start_line(&line, WHOLE_IN_A_PIPE);
  PRINT(&line, "%s: cannot open ", (long)plugin);
  put_string(&line, (uintptr_t)path, 200);
  PRINT(&line, ": %s", (long)error_text(error));
  line.text[line.length] = 0;
  rewritelab_fail(line.text);
}

// Writers hold a shared lock. A program that finds the file in use joins them, and does not empty
// it: it may be one that a traced program started through a shell.
static void empty_unless_in_use(int descriptor) {
  struct stat status;
  if (SYSTEM(fstat, descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return;
  if (SYSTEM(flock, descriptor, LOCK_EX | LOCK_NB) == -EWOULDBLOCK) {
    crowded = true;
  } else {
    SYSTEM(ftruncate, descriptor, 0);
  }
  SYSTEM(flock, descriptor, LOCK_SH | LOCK_NB);
}

void open_journal(const char* plugin, const char* path) {
  if (path == NULL || __builtin_strcmp(path, "/dev/stderr") == 0)
    return take_over_journal(copy_aside(STANDARD_ERROR));
  const int opened =
      (int)SYSTEM(openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY, 0666);
  if (opened < 0) cannot_open(plugin, path, -opened);
  const int descriptor = copy_aside(opened);
  if (descriptor == NO_DESCRIPTOR) cannot_open(plugin, path, EMFILE);
  SYSTEM(close, opened);
  empty_unless_in_use(descriptor);
  take_over_journal(descriptor);
}

void start_entry(struct line* line, const struct thread* thread) {
  start_line(line, longest_line - 1);
  if (!crowded) return;
  const int id = thread->id;
  put(line, "[pid ");
  for (int width = 10000; width > id && width > 1; width /= 10) put_character(line, ' ');
  PRINT(line, "%u] ", id);
}

static long write_all(int descriptor, const char* text, size_t size) {
  while (size != 0) {
    const long written = SYSTEM(write, descriptor, text, size);
    if (written == -EAGAIN) {
      // The program may make stderr non-blocking, and our copy with it.
      struct pollfd wish = {.fd = descriptor, .events = POLLOUT};
      SYSTEM(ppoll, &wish, 1);
    } else if (written > 0) {
      text += written;
      size -= written;
    } else if (written != -EINTR) {
      return written;
    }
  }
  return 0;
}

static uint64_t bit_of(int signal) { return 1UL << (signal - 1); }

static void write_without_signals(int descriptor, const char* text, size_t size) {
  // All of them: the runtime takes the mask that a signal finds for the program's.
  const uint64_t blocked = UINT64_MAX;
  uint64_t before = 0;
  uint64_t pending = 0;
  SYSTEM(rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof before);
  if (before != 0) SYSTEM(rt_sigpending, &pending, sizeof pending);
  const long result = write_all(descriptor, text, size);
  if (result == -EPIPE || result == -EFBIG) {
    const uint64_t ours = bit_of(result == -EPIPE ? SIGPIPE : SIGXFSZ) & ~pending;
    const long no_wait[2] = {0};
    SYSTEM(rt_sigtimedwait, &ours, NULL, no_wait, sizeof ours);
  }
  SYSTEM(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
}

void write_text(struct thread* self, const char* text, size_t size) {
  // Whoever moves the descriptor waits for those who have announced the old one.
  int descriptor;
  do self->writing_to = descriptor = journal_descriptor(self);
  while (descriptor != journal_descriptor(self));
  if (descriptor != NO_DESCRIPTOR) {
    may_signal ? write_without_signals(descriptor, text, size)
               : (void)write_all(descriptor, text, size);
  }
  __c11_atomic_store(&self->writing_to, 0, __ATOMIC_RELEASE);
}

void write_line(struct thread* self, struct line* line) {
  line->text[line->length] = '\n';
  write_text(self, line->text, line->length + 1);
}
