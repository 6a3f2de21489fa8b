// Does all that could bring a program and a log's descriptor together, and checks that it sees
// only what it would see alone. Each case ends with a call that the test looks for in the log.
#include "check.h"
// check.h comes first.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { LOW = 1000, HIGH = 1030 };

static void mark(void) { CHECK_FAILS(access(current_case, F_OK), ENOENT); }

static int raise_limit(void) {
  struct rlimit limit;
  CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = limit.rlim_max < 2500 ? limit.rlim_max : 2500;
  CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
  return (int)limit.rlim_cur;
}

static void check_empty(int file) {
  struct stat status;
  CHECK_OK(fstat(file, &status));
  CHECK_EQ(status.st_size, 0);
}

static int scratch_file(void) {
  const int file = (int)CHECK_OK(open("scratch", O_RDWR | O_CREAT | O_TRUNC, 0600));
  CHECK_OK(unlink("scratch"));
  return file;
}

CASE(nothing_else_is_open) {
  for (int file = LOW; file < HIGH; ++file) {
    CHECK_FAILS(fcntl(file, F_GETFD), EBADF);
    CHECK_FAILS(write(file, "x", 1), EBADF);
    CHECK_FAILS(close(file), EBADF);
  }
  DIR* folder = opendir("/proc/self/fd");
  CHECK(folder != NULL);
  for (const struct dirent* entry; (entry = readdir(folder)) != NULL;) {
    CHECK(strtol(entry->d_name, NULL, 10) < LOW);
  }
  closedir(folder);
  mark();
}

CASE(ranges_close) {
  const int limit = raise_limit();
  const int last = limit < HIGH ? limit - 3 : HIGH;
  CHECK_EQ(dup2(0, last), last);
  if (syscall(SYS_close_range, 3, ~0U, 0) != 0) {
    CHECK_EQ(errno, ENOSYS);
    close(last);
  }
  CHECK_FAILS(fcntl(last, F_GETFD), EBADF);
  mark();
}

CASE(numbers_are_the_lowest) {
  const int count = raise_limit() - 2;
  for (int file = 3; file < count; ++file) CHECK_EQ(dup(0), file);
  for (int file = 3; file < count; ++file) CHECK_OK(close(file));
  mark();
}

static void take_every_number(int file) {
  const int limit = raise_limit();
  for (int target = LOW; target < limit && target < HIGH; ++target) {
    CHECK_EQ(target % 2 ? dup2(file, target) : fcntl(file, F_DUPFD, target), target);
    CHECK_OK(close(target));
  }
}

static atomic_bool done;

static void* keep_calling(void* unused) {
  while (!done) getppid();
  return unused;
}

CASE(every_number_can_be_taken) {
  pthread_t other;
  const int file = scratch_file();
  CHECK_EQ(pthread_create(&other, NULL, keep_calling, NULL), 0);
  take_every_number(file);
  done = 1;
  CHECK_EQ(pthread_join(other, NULL), 0);
  check_empty(file);
  CHECK_OK(close(file));
  mark();
}

CASE(a_vfork_child_takes_them) {
  const int file = scratch_file();
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    take_every_number(file);
    _exit(0);
  }
  CHECK_EQ(ending_of(child), 0);
  check_empty(file);
  CHECK_OK(close(file));
  mark();
}

CASE(stderr_and_the_folder_change) {
  const int file = scratch_file();
  CHECK_OK(chdir("/"));
  CHECK_EQ(dup2(file, 2), 2);
  CHECK_OK(close(2));
  check_empty(file);
  mark();
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
