// Makes calls of many kinds, good and bad, for a trace to be compared with strace's.
// Nothing here depends on time or chance, and it leaves its folder as it found it.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name, ...) CALL_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define CALL_(number, a, b, c, d, e, f, ...) \
  syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

enum { BAD = 0x10, PAGE = 4096 };
static long room[1024];

static void strings(void) {
  const long file = CALL(openat, AT_FDCWD, "/dev/null", O_WRONLY);
  uint8_t bytes[40];
  for (int first = 0; first < 256; first += 32) {
    for (int i = 0; i < 32; ++i) bytes[i] = first + i;
    CALL(write, file, bytes, 32);
  }
  uint32_t state = 1;
  for (size_t size = 0; size < 200; ++size) {
    for (size_t i = 0; i < sizeof bytes; ++i) {
      state = (state * 1103515245) + 12345;
      bytes[i] = state >> 30 == 0 ? '0' + ((state >> 16) % 10) : state >> 16;
    }
    CALL(write, file, bytes, size % sizeof bytes);
  }
  char* page =
      (char*)CALL(mmap, 0, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  CALL(mprotect, page + PAGE, PAGE, PROT_NONE);
  memset(page, 'a', PAGE);
  CALL(chdir, page + PAGE - 4);
  CALL(write, file, page + PAGE - 4, 8);
  page[PAGE - 1] = 0;
  CALL(chdir, page + PAGE - 4);
  CALL(chdir, page + PAGE - 300);
  CALL(madvise, page, PAGE, MADV_DONTNEED);
  CALL(msync, page, PAGE, MS_SYNC);
  CALL(mremap, page, PAGE, PAGE, MREMAP_MAYMOVE);
  CALL(munmap, page, 2 * PAGE);
  // A page of the heap that could be read a moment ago.
  const long end = CALL(brk, 0);
  page = (char*)CALL(brk, (end + (2L * PAGE)) & -PAGE) - PAGE;
  CALL(write, file, page, 1);
  CALL(mprotect, page, PAGE, PROT_NONE);
  CALL(write, file, page, 1);
  CALL(mprotect, page, PAGE, PROT_READ);
  CALL(write, file, page, 1);
  CALL(brk, end);
  CALL(write, file, page, 1);
  CALL(close, file);
}

static void mistakes(void) {
  CALL(openat, AT_FDCWD, BAD, O_RDONLY);
  CALL(openat, -5, 0, O_RDWR | O_NOFOLLOW | O_SYNC | 0x40000000);
  CALL(read, -1, room, -1);
  CALL(writev, 99, BAD, 2);
  CALL(writev, 99, (&(struct iovec){(void*)BAD, 5}), 1);
  CALL(lseek, 99, -1, 77);
  CALL(fcntl, 99, 777, 5);
  CALL(ioctl, 99, 0xc0107fee, BAD);
  CALL(clock_nanosleep, CLOCK_REALTIME, TIMER_ABSTIME, BAD);
  CALL(rt_sigaction, 99, BAD, 0, 8);
  CALL(connect, 99, BAD, 16);
  CALL(sendmsg, 99, BAD);
  CALL(execve, "/no/such",
       ((char*[]){"a", (char*)BAD, "an argument that is longer than the cut", 0}),
       ((char*[]){"A=1", 0}));
  CALL(execve, "/no/such", BAD);
  syscall(1000, 1L, 2L, 3L, 0L, -1L, 6L);
}

static void files(void) {
  const long mask = CALL(umask, 022);
  const long file = CALL(openat, AT_FDCWD, "file", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  struct iovec vectors[] = {{"one", 3}, {"two\n", 4}};
  CALL(writev, file, vectors, 2);
  CALL(lseek, file, -6, SEEK_END);
  CALL(readv, file, ((struct iovec[]){{room, 4}, {room + 1, 9}}), 2);
  CALL(pread64, file, room, 100, 1);
  CALL(fchmod, file, 01750);
  CALL(fchown, file, -1, -1);
  CALL(fstat, file, room);
  CALL(newfstatat, AT_FDCWD, "/dev/null", room, AT_SYMLINK_NOFOLLOW);
  CALL(statx, AT_FDCWD, "file", 0, 0x7ff, room);
  CALL(faccessat, AT_FDCWD, "file", R_OK | W_OK);
  CALL(fcntl, file, F_GETFD);
  CALL(fcntl, file, F_GETFL);
  CALL(fcntl, file, F_SETFL, O_APPEND | O_NONBLOCK);
  CALL(fcntl, file, F_SETLK, (&(struct flock){.l_type = F_WRLCK, .l_start = 1, .l_len = 2}));
  CALL(close, CALL(fcntl, file, F_DUPFD_CLOEXEC, 10));
  CALL(close, CALL(dup3, file, 20, O_CLOEXEC));
  CALL(flock, file, LOCK_EX | LOCK_NB);
  CALL(ioctl, file, FIONREAD, room);
  CALL(ioctl, file, TIOCGWINSZ, room);
  CALL(ftruncate, file, 3);
  CALL(utimensat, file, 0, ((struct timespec[]){{0, UTIME_NOW}, {0, UTIME_OMIT}}));
  CALL(symlinkat, "file", AT_FDCWD, "link");
  CALL(readlinkat, AT_FDCWD, "link", room, 100);
  CALL(renameat2, AT_FDCWD, "link", AT_FDCWD, "file", 1);
  CALL(mkdirat, AT_FDCWD, "folder", 0700);
  const long folder = CALL(openat, AT_FDCWD, "folder", O_DIRECTORY);
  CALL(getdents64, folder, room, sizeof room);
  CALL(unlinkat, AT_FDCWD, "folder", AT_REMOVEDIR);
  CALL(mknodat, AT_FDCWD, "file", S_IFIFO | 0600);
  CALL(unlinkat, AT_FDCWD, "link");
  CALL(unlinkat, AT_FDCWD, "file");
  CALL(getcwd, room, sizeof room);
  CALL(close_range, 3, ~0U);
  CALL(umask, mask);
}

static void events(void) {
  int ends[2];
  CALL(pipe2, ends, O_NONBLOCK | O_CLOEXEC);
  struct pollfd wishes[] = {{ends[0], POLLIN | POLLPRI, 0}, {-1, 0, 0}, {ends[1], POLLOUT, 0}};
  poll(wishes, 1, 0);
  poll(wishes, 3, -1);
  CALL(ppoll, wishes, 1, (&(struct timespec){0, 1000}), &(uint64_t){6}, 8);
  CALL(pselect6, 5, &(long){8}, &(long){16}, 0, 0, ((long[]){0, 8}));
  const long epoll = CALL(epoll_create1, EPOLL_CLOEXEC);
  CALL(epoll_ctl, epoll, EPOLL_CTL_ADD, ends[1],
       (&(struct epoll_event){EPOLLOUT | EPOLLET, {.u64 = 7}}));
  CALL(epoll_pwait, epoll, room, 4, 0, 0, 8);
  CALL(eventfd2, 1, EFD_CLOEXEC | EFD_SEMAPHORE);
  CALL(signalfd4, -1, &(uint64_t){1UL << 40}, 8, SFD_NONBLOCK);
  CALL(inotify_add_watch, CALL(inotify_init1, IN_CLOEXEC), ".", IN_CREATE | IN_DELETE);
  CALL(timerfd_settime, CALL(timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC), 0,
       ((long[]){1, 2, 300, 4}), room);
  CALL(memfd_create, "name", MFD_CLOEXEC);
  CALL(futex, room, FUTEX_WAKE_PRIVATE, 1);
  CALL(futex, room, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, 12345, 0, 0, ~0U);
  CALL(clock_nanosleep, CLOCK_MONOTONIC, 0, (&(struct timespec){0, 10}), room);
  CALL(close_range, 3, ~0U);
}

static void sockets(void) {
  int ends[2];
  socklen_t length = 128;
  CALL(socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends);
  CALL(sendto, ends[0], "hello", 5, MSG_NOSIGNAL | MSG_DONTWAIT);
  CALL(recvfrom, ends[1], room, 100, MSG_PEEK);
  CALL(getsockname, ends[0], room, &length);
  struct iovec data = {room, 16};
  CALL(recvmsg, ends[1], (&(struct msghdr){.msg_iov = &data, .msg_iovlen = 1}));
  const int rights[] = {20, 0, SOL_SOCKET, SCM_RIGHTS, 1, 0};
  CALL(sendmsg, ends[0],
       (&(struct msghdr){.msg_iov = &(struct iovec){"x", 1},
                         .msg_iovlen = 1,
                         .msg_control = (void*)rights,
                         .msg_controllen = sizeof rights}));
  CALL(shutdown, ends[0], SHUT_WR);
  const long stream = CALL(socket, AF_INET, SOCK_STREAM | SOCK_NONBLOCK, IPPROTO_TCP);
  CALL(setsockopt, stream, SOL_SOCKET, SO_REUSEADDR, &(int){1}, 4);
  CALL(setsockopt, stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, 4);
  length = 4;
  CALL(getsockopt, stream, SOL_SOCKET, SO_KEEPALIVE, room, &length);
  // No descriptor is behind these, so the addresses are only printed.
  CALL(bind, -1, (&(struct sockaddr_in){AF_INET, htons(8080), {htonl(INADDR_LOOPBACK)}, {0}}), 16);
  CALL(bind, -1, (&(struct sockaddr_un){AF_UNIX, "socket"}), 110);
  CALL(bind, -1, (&(struct sockaddr_un){AF_UNIX, "\0name"}), 7);
  const char* texts[] = {"::", "::1", "2001:db8::", "2001:db8:0:1:0:0:0:a0", "::ffff:127.0.0.1"};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; ++i) {
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_port = htons(53)};
    inet_pton(AF_INET6, texts[i], &address.sin6_addr);
    CALL(bind, -1, &address, sizeof address);
  }
  CALL(close_range, 3, ~0U);
}

static void ignore(int signal) { (void)signal; }

static void signals(void) {
  struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART | SA_ONSTACK};
  sigaddset(&action.sa_mask, SIGHUP);
  sigaction(SIGUSR1, &action, &action);
  sigaction(SIGUSR1, NULL, &action);
  CALL(sigaltstack, 0, room);
  CALL(rt_sigprocmask, SIG_BLOCK, &(uint64_t){~0x180000000UL}, room, 8);
  CALL(kill, getpid(), SIGUSR1);
  CALL(rt_sigpending, room, 8);
  CALL(rt_sigtimedwait, &(uint64_t){1 << (SIGUSR1 - 1)}, room, 0, 8);
  CALL(rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, 0, 8);
  CALL(tgkill, getpid(), gettid(), SIGUSR1);
  sigqueue(getpid(), SIGUSR1, (union sigval){.sival_ptr = (void*)42});
  CALL(setitimer, ITIMER_REAL, ((long[]){0, 0, 0, 0}), room);
}

static void process(void) {
  CALL(uname, room);
  CALL(prlimit64, 0, RLIMIT_CORE, (&(struct rlimit){0, 0}));
  CALL(prlimit64, 0, RLIMIT_STACK, 0, room);
  CALL(prlimit64, 0, RLIMIT_NOFILE, 0, room);
  CALL(prctl, PR_SET_NAME, "calls");
  CALL(prctl, PR_GET_NAME, room);
  CALL(getresuid, room, room + 1, room + 2);
  CALL(sched_getaffinity, 0, 128, room);
  CALL(getpriority, PRIO_PROCESS);
  CALL(wait4, -1, room, WNOHANG | WUNTRACED);
}

int main(void) {
  strings();
  mistakes();
  files();
  events();
  sockets();
  signals();
  process();
  return 3;
}
