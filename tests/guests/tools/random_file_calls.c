// `random_file_calls SEED COUNT` makes seeded calls on a few names under the working directory and
// prints each result, for comparing one kernel with another. Its links point only downward.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t state;

static unsigned below(unsigned bound) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (state >> 33) % bound;
}

static void choose_path(char* path) {
  *path++ = "abcd"[below(4)];
  while (below(3) == 0) {
    *path++ = '/';
    *path++ = "abcdabcd."[below(9)];
  }
  if (below(16) == 0) *path++ = '/';
  *path = 0;
}

static long describe(int result, const struct stat* status) {
  if (result < 0) return -1;
  if (S_ISDIR(status->st_mode)) return status->st_mode;
  return status->st_mode + status->st_nlink * 1000000 + status->st_size * 100000000;
}

static long read_somewhere(int file) {
  unsigned char bytes[9000];
  const long count = read(file, bytes, below(sizeof bytes));
  uint32_t sum = 0;
  for (long i = 0; i < count; i++) sum = sum * 31 + bytes[i];
  return count < 0 ? -1 : count << 32 | sum;
}

static long write_somewhere(int file) {
  char bytes[9000];
  memset(bytes, 1 + below(255), sizeof bytes);
  return write(file, bytes, below(sizeof bytes));
}

static long list(const char* path) {
  DIR* listing = opendir(path);
  if (!listing) return -1;
  long sum = 0;
  for (const struct dirent* entry; (entry = readdir(listing));)
    sum += entry->d_name[0] * entry->d_type;
  closedir(listing);
  return sum;
}

static long open_as(int file, const char* path) {
  static const int extras[] = {O_CREAT,    O_CREAT, O_CREAT | O_EXCL, O_TRUNC, O_APPEND,
                               O_NOFOLLOW, 0};
  const int access = below(4) ? O_RDWR : O_RDONLY;
  const int opened = open(path, access | extras[below(7)], 0644);
  if (opened < 0) return -1;
  dup2(opened, file);
  return close(opened);
}

// A slash after a file's name may be one of two faults, and kernels differ in which they name.
static long move(const char* path, const char* other, unsigned flags) {
  const int result = renameat2(AT_FDCWD, path, AT_FDCWD, other, flags);
  const int slash = path[strlen(path) - 1] == '/' || other[strlen(other) - 1] == '/';
  if (slash && (errno == ENOTEMPTY || errno == EINVAL)) errno = ENOTDIR;
  return result;
}

static long make_call(unsigned kind, const char* path, const char* other, int file) {
  struct stat status;
  char text[64];
  switch (kind) {
    case 0: return mkdir(path, 0755);
    case 1: return rmdir(path);
    case 2: return unlink(path);
    case 3: return move(path, other, 0);
    case 4: return move(path, other, below(2) ? RENAME_NOREPLACE : RENAME_EXCHANGE);
    case 5: return link(path, other);
    case 6: return below(3) ? readlink(path, text, sizeof text) : symlink(path, other);
    case 7: return describe(stat(path, &status), &status);
    case 8: return describe(lstat(path, &status), &status);
    case 9: return describe(fstat(file, &status), &status);
    case 10: return list(path);
    case 11: return truncate(path, below(20000));
    case 12: return ftruncate(file, below(20000));
    case 13: return lseek(file, below(20000), SEEK_SET);
    case 14: return chmod(path, 0700 | below(64));
    case 15: return fchmod(file, 0700 | below(64));
    case 16: return read_somewhere(file);
    case 17: return write_somewhere(file);
    default: return open_as(file, path);
  }
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  state = strtoull(argv[1], NULL, 10);
  umask(022);
  for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
    char path[256], other[256];
    choose_path(path);
    choose_path(other);
    const unsigned kind = below(20);
    const int file = 10 + below(3);
    const long result = make_call(kind, path, other, file);
    printf("%u %s %s %d: %ld %s\n", kind, path, other, file, result,
           result < 0 ? strerror(errno) : "");
  }
  return 0;
}
