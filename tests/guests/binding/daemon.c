// More correct C for a C library: the habits of daemons and of command-line tools.
#include "check.h"
// check.h comes first.
#include <arpa/inet.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

// NOLINTBEGIN(clang-analyzer-*,cert-*,bugprone-*): the habits are the point
#define USE(path, mode) CHECK_FAILS(chmod(path, mode), ENOENT)

CASE(table_of_offsets) {
  static struct settings {
    int mode, other;
    char path[16];
  } settings;
  static const size_t offsets[] = {offsetof(struct settings, other), 0};
  for (int i = 0; i < 2; i++) *(int*)((char*)&settings + offsets[i]) = 0600 + i;
  memcpy((char*)&settings + offsetof(struct settings, path), "missing", 8);
  USE(settings.path, settings.mode + settings.other);
  memset(&settings.other, 0, sizeof settings - offsetof(struct settings, other));
  USE(settings.path, settings.other);
}

CASE(trailing_data) {
  struct flexible {
    int mode;
    char name[];
  }* first = malloc(sizeof *first + 8);
  struct old {
    int mode;
    char name[1];
  }* second = malloc(sizeof *second + 16);
  struct header {
    char* name;
    size_t size;
  }* third = malloc(sizeof *third + 16);
  first->mode = second->mode = 0600;
  strcpy(first->name, "missing");
  strcpy(second->name, "missing-as-well");
  third->name = strcpy((char*)(third + 1), "missing");
  USE(first->name, first->mode);
  USE(second->name, second->mode);
  ((struct header*)third->name)[-1].size = 7;
  USE(third->name, third->size);
}

// As BSD's TAILQ does it, which takes a task's links for a head.
CASE(queues) {
  struct task {
    int mode;
    struct {
      struct task *next, **previous;
    } links;
  };
  struct head {
    struct task *first, **last;
  } head = {NULL, &head.first};
  for (int i = 0; i < 4; i++) {
    struct task* task = malloc(sizeof *task);
    *task = (struct task){i, {NULL, head.last}};
    *head.last = task;
    head.last = &task->links.next;
  }
  (*((struct head*)head.last)->last)->mode = 0600;
  for (struct task* task = head.first; task; task = task->links.next) USE("missing", task->mode);
}

CASE(options) {
  char mode[] = "640", name[] = "missing,absent", flag[] = "-m", self[] = "self";
  char* words[] = {self, name, flag, mode, NULL};
  static int verbose;
  static const struct option known[] = {{"verbose", 0, &verbose, 1}, {0}};
  long chosen = 0;
  while (getopt_long(4, words, "m:", known, NULL) == 'm') {
    optarg[0] = '4';
    chosen = strtol(optarg, NULL, 8);
  }
  char* rest = words[optind];
  for (char* word; (word = strsep(&rest, ",")) != NULL;) USE(word, chosen + verbose);
  USE(name, mode[0]);
}

static void print_into(char* text, size_t size, const char* format, ...) {
  va_list list;
  va_start(list, format);
  vsnprintf(text, size, format, list);
  va_end(list);
}

CASE(printing) {
  char text[PATH_MAX];
  print_into(text, 12, "%s/%s", "missing", "much-too-long");
  USE(text, 0600);
  char* end = text + sprintf(text, "%s", "missing");
  end = stpcpy(end, "/a//");
  USE(basename(text), 0600);
  text[9] = 'b';
  USE(text, 0600);
  const time_t now = time(NULL);
  strftime(text, sizeof text, "missing-%Y", gmtime(&now));
  USE(text, 0600);
  USE(strcat(getcwd(text, sizeof text), "/missing"), 0600);
  USE(strcat(realpath(".", text), "/missing"), 0600);
  CHECK(realpath("absent", text) == NULL);
  USE(text, 0600);
  text[readlink("/proc/self/exe", text, 3)] = 0;
  USE(strcat(text, "missing"), 0600);
}

CASE(counted_by_printf) {
  char text[16];
  int first = 0, second = 0, third = 0;
  snprintf(text, sizeof text, "abc%n", &first);
  dprintf(open("/dev/null", O_WRONLY), "abc%n", &second);
  print_into(text, sizeof text, "abc%n", &third);
  USE("missing", first + second + third);
}

CASE(events) {
  static struct connection {
    int mode;
  } connection;
  int ends[2];
  CHECK_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  for (int i = 0; i < 3; i++) CHECK_OK(write(ends[1], "missing", 8));
  const int poller = epoll_create1(0);
  struct epoll_event wanted = {EPOLLIN, {.ptr = &connection}}, got[2];
  CHECK_OK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &wanted));
  CHECK_EQ(epoll_wait(poller, got, 2, 0), 1);
  ((struct connection*)got[0].data.ptr)->mode = 0600;
  struct pollfd polled = {ends[0], POLLIN, 0};
  CHECK_EQ(poll(&polled, 1, 0), 1);
  fd_set set;
  FD_ZERO(&set);
  FD_SET(ends[0], &set);
  FD_SET(poller, &set);
  struct timeval patience = {1, 0};
  CHECK_OK(select(poller + 1, &set, NULL, NULL, &patience));
  USE("missing", connection.mode + polled.revents + FD_ISSET(ends[0], &set) + patience.tv_usec);
  char first[8] = "old", second[8] = "old";
  struct iovec one = {first, 8}, other = {second, 8};
  CHECK_OK(readv(ends[0], &one, 1));
  struct msghdr message = {.msg_iov = &other, .msg_iovlen = 1};
  CHECK_OK(recvmsg(ends[0], &message, 0));
  USE(first, 0600);
  USE(second, message.msg_flags);
}

CASE(addresses) {
  struct sockaddr_storage storage = {0};
  struct sockaddr_in* address = (struct sockaddr_in*)&storage;
  address->sin_family = AF_INET;
  address->sin_port = htons(0);
  CHECK_EQ(inet_pton(AF_INET, "127.0.0.1", &address->sin_addr), 1);
  CHECK_FAILS(bind(-1, (struct sockaddr*)&storage, sizeof *address), EBADF);
  USE("missing", storage.ss_family);
  struct sockaddr_in6 other = {.sin6_family = AF_INET6};
  CHECK_EQ(inet_pton(AF_INET6, "::1", &other.sin6_addr), 1);
  memcpy(&storage, &other, sizeof other);
  CHECK_FAILS(bind(-1, (struct sockaddr*)&storage, sizeof other), EBADF);
}

static int once_mode;
static _Thread_local int own_mode;

static void set_once(void) { once_mode = 0600; }

static void* give_back(void* key) {
  pthread_setspecific(*(pthread_key_t*)key, &once_mode);
  ++*(int*)pthread_getspecific(*(pthread_key_t*)key);
  int* result = malloc(sizeof *result);
  *result = ++own_mode;
  return result;
}

static void release(int* mode) { USE("missing", ++*mode); }

CASE(hidden_callers) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  __attribute__((cleanup(release))) int scoped = 0600;
  pthread_key_t key;
  pthread_t thread;
  void* result;
  pthread_once(&once, set_once);
  pthread_key_create(&key, NULL);
  pthread_create(&thread, NULL, give_back, &key);
  pthread_join(thread, &result);
  USE("missing", once_mode + own_mode + ++*(int*)result);
}

CASE(other_processes) {
  int* shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  *shared = 1;
  pid_t child = fork();
  if (child == 0) _exit(*shared = 2);
  int status = 0;
  wait(&status);
  USE("missing", *shared + WEXITSTATUS(status));
  child = vfork();
  if (child == 0) _exit(execlp("/missing", "missing", NULL) & 1);
  CHECK_EQ(ending_of(child), 1);
}

CASE(wrappers_through_pointers) {
  static int (*const volatile table[])(const char*, mode_t) = {chmod, mkfifo};
  static void* (*volatile copy)(void*, const void*, size_t) = memcpy;
  static void* (*volatile allocate)(size_t) = malloc;
  static void* (*volatile resize)(void*, size_t) = realloc;
  char* name = allocate(16);
  copy(name, "missing", 8);
  name = resize(name, 400);
  CHECK_FAILS(table[0](name, 0600), ENOENT);
  USE(name, 0600);
}

CASE(streams) {
  char text[32] = "old", *grown = malloc(4);
  size_t room = 4;
  FILE* stream = tmpfile();
  fputs("missing:a-line-that-is-longer:600 absent", stream);
  rewind(stream);
  CHECK_EQ(fread(text, 1, 7, stream), 7);
  USE(text, 0600);
  while (getdelim(&grown, &room, ':', stream) > 0) USE(grown, room);
  USE(grown, 0600);
  stream = fmemopen(text, sizeof text, "w");
  fputs("absent", stream);
  fclose(stream);
  USE(text, 0600);
}
// NOLINTEND(clang-analyzer-*,cert-*,bugprone-*)

int main(int argc, char** argv) { return run_cases(argc, argv); }
