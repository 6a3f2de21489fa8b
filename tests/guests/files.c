// Regular files and descriptors.
#include "file_helpers.h"
//
#include <signal.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

CASE(reading_writing_seeking) {
  const int file = file_with("plain", "hello world");
  char bytes[8] = {0};
  CHECK_EQ(read(file, bytes, 5), 5);
  CHECK_EQ(lseek(file, 1, SEEK_CUR), 6);
  put(file, "there!");
  CHECK_EQ(read(file, bytes, 5), 0);
  CHECK_EQ(pread(file, bytes, 7, 9), 3);
  CHECK_EQ(lseek(file, -2, SEEK_END), 10);
  CHECK_FAILS(lseek(file, -11, SEEK_CUR), EINVAL);
  CHECK_FAILS(lseek(file, 0, 9), EINVAL);
  CHECK_FAILS(pread(file, bytes, 1, -1), EINVAL);
  CHECK_FAILS(lseek(file, 12, SEEK_DATA), ENXIO);
  CHECK_EQ(lseek(file, 0, SEEK_HOLE), 12);
  CHECK_TEXT(text_of("plain"), "hello there!");
  close(file);
  CHECK_FAILS(close(file), EBADF);
}

CASE(open_flags) {
  make_file("flags", "abc");
  CHECK_FAILS(open("missing", O_RDONLY), ENOENT);
  CHECK_FAILS(open("", O_RDONLY), ENOENT);
  CHECK_FAILS(open("flags", O_CREAT | O_EXCL, 0600), EEXIST);
  CHECK_FAILS(open("flags", O_DIRECTORY), ENOTDIR);
  CHECK_FAILS(open("flags/", O_RDONLY), ENOTDIR);
  CHECK_FAILS(open("flags/x", O_CREAT, 0600), ENOTDIR);
  CHECK_FAILS(open("new/", O_CREAT, 0600), EISDIR);
  CHECK_FAILS(open(".", O_WRONLY), EISDIR);
  const int appender = CHECK_OK(open("flags", O_WRONLY | O_APPEND | O_CLOEXEC));
  CHECK_EQ(fcntl(appender, F_GETFL) & (O_ACCMODE | O_APPEND | O_CLOEXEC), O_WRONLY | O_APPEND);
  CHECK_EQ(fcntl(appender, F_GETFD), FD_CLOEXEC);
  CHECK_FAILS(read(appender, &errno, 1), EBADF);
  put(appender, "d");
  CHECK_OK(fcntl(appender, F_SETFL, 0));
  lseek(appender, 0, SEEK_SET);
  put(appender, "A");
  CHECK_TEXT(text_of("flags"), "Abcd");
  const int path = CHECK_OK(open("flags", O_PATH));
  CHECK_EQ(status_of_open(path).st_size, 4);
  CHECK_FAILS(read(path, &errno, 1), EBADF);
  close(CHECK_OK(open("flags", O_WRONLY | O_TRUNC)));
  CHECK_EQ(status_of_open(appender).st_size, 0);
  close(appender);
  close(path);
}

CASE(holes_and_truncation) {
  const int file = file_with("holes", "0123456789");
  const off_t far = 5LL << 30;
  char bytes[4];
  CHECK_EQ(pwrite(file, "end", 3, far), 3);
  CHECK_EQ(status_of("holes").st_size, far + 3);
  CHECK_EQ(pread(file, bytes, 4, far - 1), 4);
  CHECK(memcmp(bytes, "\0end", 4) == 0);
  CHECK_OK(ftruncate(file, 2));
  CHECK_OK(truncate("holes", 4));
  CHECK_EQ(pread(file, bytes, 4, 0), 4);
  CHECK(memcmp(bytes, "01\0\0", 4) == 0);
  CHECK_FAILS(ftruncate(file, -1), EINVAL);
  CHECK_EQ(posix_fallocate(file, 100, 28), 0);
  CHECK_EQ(status_of("holes").st_size, 128);
  CHECK_OK(fsync(file));
  close(file);
}

CASE(large_transfers) {
  enum { SIZE = 3 * 1000 * 1000 };
  static unsigned char sent[SIZE], received[SIZE + 1];
  for (int i = 0; i < SIZE; i += 97) sent[i] = i % 251;
  const int file = file_with("large", "");
  CHECK_EQ(write(file, sent, SIZE), SIZE);
  CHECK_EQ(pread(file, received, SIZE + 1, 0), SIZE);
  CHECK(memcmp(sent, received, SIZE) == 0);
  close(file);
}

CASE(vectors) {
  const int file = file_with("vectors", "");
  const struct iovec out[] = {{"ab", 2}, {NULL, 0}, {"cdef", 4}};
  CHECK_EQ(writev(file, out, 3), 6);
  char first[3] = {0}, second[9] = {0};
  const struct iovec in[] = {{first, 2}, {second, 8}};
  CHECK_EQ(preadv(file, in, 2, 1), 5);
  CHECK_TEXT(first, "bc");
  CHECK_TEXT(second, "def");
  CHECK_FAILS(syscall(SYS_writev, file, out, 1025), EINVAL);
  close(file);
}

CASE(bad_buffers) {
  const int file = file_with("bad", "abc");
  char* page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_FAILS(read(file, page, 3), EFAULT);
  CHECK_EQ(lseek(file, 0, SEEK_CUR), 0);
  CHECK_FAILS(syscall(SYS_write, file, 8, 3), EFAULT);
  CHECK_FAILS(syscall(SYS_openat, AT_FDCWD, 8, O_RDONLY), EFAULT);
  munmap(page, 4096);
  close(file);
}

CASE(copies_of_a_descriptor) {
  const int file = file_with("copies", "abcdef");
  const int copy = CHECK_OK(dup(file));
  CHECK_EQ(copy, file + 1);
  lseek(file, 4, SEEK_SET);
  CHECK_TEXT(take(copy), "ef");
  CHECK_EQ(dup2(file, file), file);
  CHECK_FAILS(dup3(file, file, 0), EINVAL);
  CHECK_FAILS(dup2(99, 98), EBADF);
  CHECK_EQ(fcntl(file, F_DUPFD_CLOEXEC, 50), 50);
  CHECK_EQ(fcntl(50, F_GETFD), FD_CLOEXEC);
  CHECK_EQ(dup2(file, 50), 50);
  CHECK_EQ(fcntl(50, F_GETFD), 0);
  CHECK_EQ(ending_of(IN_CHILD(lseek(file, 1, SEEK_SET))), 0);
  CHECK_EQ(lseek(50, 0, SEEK_CUR), 1);
  CHECK_OK(syscall(SYS_close_range, file, 50, 0));
  CHECK_FAILS(fcntl(copy, F_GETFD), EBADF);
}

CASE(limits) {
  CHECK_EQ(ending_of(IN_CHILD({
             CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 8}));
             while (dup(0) >= 0) continue;
             CHECK_FAILS(open("not-made", O_CREAT, 0600), EMFILE);
             CHECK_FAILS(dup2(0, 8), EBADF);
           })),
           0);
  CHECK_FAILS(access("not-made", F_OK), ENOENT);
  CHECK_EQ(ending_of(IN_CHILD({
             const int file = file_with("limited", "");
             signal(SIGXFSZ, SIG_IGN);
             CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4}));
             CHECK_EQ(write(file, "abcdef", 6), 4);
             CHECK_FAILS(write(file, "g", 1), EFBIG);
           })),
           0);
}

CASE(status_modes_and_times) {
  const mode_t mask = umask(027);
  const int file = CHECK_OK(open("status", O_WRONLY | O_CREAT, 0466));
  CHECK_EQ(umask(mask), 027);
  put(file, "12345");
  struct stat status = status_of("status");
  CHECK_EQ(status.st_mode, S_IFREG | 0440);
  CHECK_EQ(status.st_nlink, 1);
  CHECK_EQ(status.st_uid, geteuid());
  CHECK(labs(status.st_mtime - time(NULL)) < 60);
  if (geteuid() != 0) CHECK_FAILS(open("status", O_WRONLY), EACCES);
  CHECK_FAILS(access("status", X_OK), EACCES);
  CHECK_OK(fchmod(file, 0751));
  CHECK_OK(access("status", R_OK | W_OK | X_OK));
  CHECK_OK(fchown(file, geteuid(), -1));
  CHECK_OK(utimensat(AT_FDCWD, "status", (struct timespec[]){{5, 6}, {-7, 8}}, 0));
  CHECK_OK(futimens(file, (struct timespec[]){{9, 10}, {0, UTIME_OMIT}}));
  status = status_of_open(file);
  CHECK(status.st_atim.tv_sec == 9 && status.st_atim.tv_nsec == 10);
  CHECK(status.st_mtim.tv_sec == -7 && status.st_mtim.tv_nsec == 8);
  struct statx extended;
  CHECK_OK(statx(file, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended));
  CHECK(extended.stx_ino == status.st_ino && extended.stx_size == 5);
  CHECK(extended.stx_mode == (S_IFREG | 0751) && extended.stx_mtime.tv_sec == -7);
  struct statfs volume;
  CHECK_OK(fstatfs(file, &volume));
  CHECK_EQ(volume.f_namelen, 255);
  CHECK_EQ(isatty(file), 0);
  int waiting = -1;
  lseek(file, 1, SEEK_SET);
  CHECK_OK(ioctl(file, FIONREAD, &waiting));
  CHECK_EQ(waiting, 4);
  close(file);
}

CASE(a_removed_file_lives_while_open) {
  const int file = file_with("gone", "still");
  CHECK_OK(unlink("gone"));
  make_file("gone", "another");
  CHECK_EQ(status_of_open(file).st_nlink, 0);
  CHECK_TEXT(take(file), "still");
  CHECK_TEXT(text_of("gone"), "another");
  close(file);
}

CASE(copying_between_files) {
  const int from = file_with("from", "0123456789");
  const int to = file_with("to", "");
  off_t offset = 6;
  CHECK_EQ(sendfile(to, from, &offset, 100), 4);
  CHECK(offset == 10 && lseek(from, 0, SEEK_CUR) == 0);
  CHECK_EQ(sendfile(to, from, NULL, 2), 2);
  CHECK_EQ(copy_file_range(from, NULL, to, NULL, 3, 0), 3);
  CHECK_EQ(lseek(from, 0, SEEK_CUR), 5);
  CHECK_TEXT(text_of("to"), "678901234");
  close(from);
  close(to);
}

CASE(mappings_and_descriptors_agree) {
  const int file = file_with("mapped", "before");
  char* shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(shared != MAP_FAILED);
  shared[0] = 'B';
  CHECK_TEXT(text_of("mapped"), "Before");
  CHECK_EQ(pwrite(file, "!!", 2, 5), 2);
  CHECK_TEXT(shared, "Befor!!");
  close(file);
  shared[1] = 'E';
  munmap(shared, 4096);
  CHECK_TEXT(text_of("mapped"), "BEfor!!");
  const int reader = CHECK_OK(open("mapped", O_RDONLY));
  CHECK_FAILS(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, reader, 0), EACCES);
  close(reader);
}

CASE(memory_files_and_seals) {
  const int plain = CHECK_OK(memfd_create("plain", 0));
  CHECK_FAILS(fcntl(plain, F_ADD_SEALS, F_SEAL_GROW), EPERM);
  close(plain);
  const int file = CHECK_OK(memfd_create("sealed", MFD_ALLOW_SEALING));
  CHECK_OK(ftruncate(file, 8192));
  char* shared = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  strcpy(shared, "kept");
  shared[4096] = 1;
  CHECK_OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 4096, 4096));
  CHECK_EQ(shared[4096], 0);
  CHECK_FAILS(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
  munmap(shared, 8192);
  CHECK_OK(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK));
  CHECK_EQ(fcntl(file, F_GET_SEALS), F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK);
  CHECK_FAILS(write(file, "x", 1), EPERM);
  CHECK_FAILS(ftruncate(file, 1), EPERM);
  CHECK_FAILS(ftruncate(file, 9000), EPERM);
  CHECK_FAILS(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, file, 0), EPERM);
  CHECK_TEXT(take(file), "kept");
  close(file);
}

static int lock(int file, int command, short type, off_t start, off_t size) {
  return fcntl(file, command, &(struct flock){.l_type = type, .l_start = start, .l_len = size});
}

CASE(record_locks) {
  const int file = file_with("locked", "");
  CHECK_OK(lock(file, F_SETLK, F_WRLCK, 0, 30));
  CHECK_OK(lock(file, F_SETLK, F_UNLCK, 10, 10));
  CHECK_EQ(ending_of(IN_CHILD({
             CHECK_OK(lock(file, F_SETLK, F_WRLCK, 10, 10));
             CHECK_FAILS(lock(file, F_SETLK, F_RDLCK, 9, 2), EAGAIN);
             struct flock found = {.l_type = F_RDLCK, .l_start = 15};
             CHECK_OK(fcntl(file, F_GETLK, &found));
             CHECK(found.l_type == F_WRLCK && found.l_start == 20 && found.l_len == 10);
             CHECK_EQ(found.l_pid, getppid());
           })),
           0);
  const pid_t waiter = IN_CHILD(CHECK_OK(lock(file, F_SETLKW, F_WRLCK, 0, 0)));
  usleep(10000);
  close(CHECK_OK(open("locked", O_RDONLY)));  // any close lets go
  CHECK_EQ(ending_of(waiter), 0);
  close(file);
}

CASE(locks_of_an_open_file) {
  const int one = file_with("flocked", "");
  const int other = CHECK_OK(open("flocked", O_RDWR));
  CHECK_OK(flock(one, LOCK_SH));
  CHECK_FAILS(flock(other, LOCK_EX | LOCK_NB), EAGAIN);
  CHECK_OK(lock(one, F_OFD_SETLK, F_WRLCK, 0, 0));
  CHECK_FAILS(lock(other, F_OFD_SETLK, F_RDLCK, 5, 1), EAGAIN);
  close(one);
  CHECK_OK(flock(other, LOCK_EX | LOCK_NB));
  CHECK_OK(lock(other, F_OFD_SETLK, F_RDLCK, 5, 1));
  close(other);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
