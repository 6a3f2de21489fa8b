// Carries the log through an execve, by when its path may mean another file and stderr be another.
//
// The environment is the program's, so the state travels as a letter: a memory file at one of a few
// numbers that both sides can work out.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "rewriters/syscall_hook/plugins/journal/journal.h"

enum { PLACES = 3, LAST_PLACE = 1023 };

static const uint64_t LETTER_MARK = 0x6c616e72756f6a01;

struct letter {
  uint64_t mark, identity, seed;
  uint64_t device, inode;  // a program with another plugin may come between, and close the log
  struct history history;
  int descriptor, crowded;
};

static uint64_t identity;
static const uint64_t* plugin_seed;

static long last_place(void) {
  struct rlimit limit = {0};
  SYSTEM(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
  return limit.rlim_cur > LAST_PLACE ? LAST_PLACE : (long)limit.rlim_cur - 1;
}

static bool receive(struct letter* letter) {
  const long last = last_place();
  for (long place = last; place > last - PLACES && place > 2; --place) {
    struct stat status;
    if (SYSTEM(fstat, place, &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (SYSTEM(pread64, place, letter, sizeof *letter, 0) != sizeof *letter) continue;
    if (letter->mark != LETTER_MARK) continue;
    SYSTEM(close, place);
    if (letter->descriptor == NO_DESCRIPTOR) return true;
    return SYSTEM(fstat, letter->descriptor, &status) == 0 && status.st_dev == letter->device &&
           status.st_ino == letter->inode;
  }
  return false;
}

bool resume_journal(const char* const* options, uint64_t* seed) {
  plugin_seed = seed;
  for (; *options != NULL; ++options) {
    const char* value = rewritelab_option(*options);
    for (; value != NULL && *value != 0; ++value) identity = (identity + *value) * 0x100000001b3;
    identity = (identity + 1) * 0x100000001b3;
  }
  struct thread* self = this_thread();
  struct letter letter;
  if (!receive(&letter)) return false;
  if (letter.identity != identity) {
    SYSTEM(close, letter.descriptor);
    return false;
  }
  SYSTEM(fcntl, letter.descriptor, F_SETFD, FD_CLOEXEC);
  take_over_journal(letter.descriptor);
  self->history = letter.history;
  crowded = letter.crowded;
  if (seed != NULL) *seed = letter.seed;
  return true;
}

static void post(struct thread* self) {
  const int descriptor = journal_descriptor(self);
  struct stat status = {0};
  SYSTEM(fstat, descriptor, &status);
  const struct letter letter = {
      LETTER_MARK,   identity,      plugin_seed != NULL ? *plugin_seed : 0,
      status.st_dev, status.st_ino, self->history,
      descriptor,    crowded};
  const long file = SYSTEM(memfd_create, "rewritelab", MFD_CLOEXEC);
  if (file < 0) return;
  const long last = last_place();
  if (SYSTEM(pwrite64, file, &letter, sizeof letter, 0) == sizeof letter) {
    for (long place = last; place > last - PLACES && place > 2 && self->letter == 0; --place) {
      if (SYSTEM(fcntl, place, F_GETFD) >= 0) continue;
      const long copy = SYSTEM(fcntl, file, F_DUPFD, place);
      if (copy > 0) self->letter = (int)copy;
    }
  }
  SYSTEM(close, file);
  if (self->letter != 0) SYSTEM(fcntl, descriptor, F_SETFD, 0);
}

void withhold_journal(struct thread* self) {
  if (self->letter == 0) return;
  SYSTEM(close, self->letter);
  SYSTEM(fcntl, journal_descriptor(self), F_SETFD, FD_CLOEXEC);
  self->letter = 0;
}

bool may_execute(const struct rewritelab_call* call) {
  const bool relative = call->number == __NR_execveat;
  if (relative && (call->arguments[4] & AT_EMPTY_PATH)) return true;
  const long result =
      SYSTEM(faccessat, relative ? call->arguments[0] : AT_FDCWD, call->arguments[relative], 0);
  return result != -ENOENT && result != -ENOTDIR && result != -EFAULT && result != -ENAMETOOLONG;
}

long perform_exec(struct rewritelab_call* call, struct thread* self) {
  struct rlimit size = {0};
  // Under a smaller limit on the size of files, writing the letter would raise SIGXFSZ.
  SYSTEM(prlimit64, 0, RLIMIT_FSIZE, NULL, &size);
  if (size.rlim_cur >= sizeof(struct letter) && may_execute(call)) post(self);
  const long result = rewritelab_perform(call);
  withhold_journal(self);
  return result;
}
