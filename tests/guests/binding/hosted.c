// Correct C whose sensitive values are changed by the library, by threads and by handlers.
#include "check.h"
// check.h comes first.
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#define USE(path, mode) CHECK_FAILS(chmod(path, mode), ENOENT)

static char* program;

CASE(library_writes) {
  char text[64];
  strcpy(text, "missing");  // NOLINT(clang-analyzer-security.*)
  USE(text, 0600);
  strcat(text, "/a/b");  // NOLINT(clang-analyzer-security.*)
  USE(dirname(text), 0600);
  snprintf(text, 10, "missing-%s", program);
  USE(text, 0600);
  strncpy(text, "no,such:file", sizeof text);
  char* rest = NULL;
  for (char* word = strtok_r(text, ",:", &rest); word; word = strtok_r(NULL, ",:", &rest)) {
    USE(word, 0600);
  }
  unsigned scanned = 0;
  CHECK_EQ(sscanf("absent 640", "%20s %o", text, &scanned), 2);  // NOLINT(bugprone-*)
  USE(text, scanned);
  char* end = NULL;
  strcpy(text, "600gone");  // NOLINT(clang-analyzer-security.*)
  const long parsed = strtol(text, &end, 8);
  end[0] = 'G';
  USE(end, parsed);
}

CASE(kernel_writes) {
  int ends[2];
  struct {
    int mode;
    char name[12];
  } request = {0, "old"};
  CHECK_OK(pipe(ends));
  CHECK_OK(write(ends[1], "\x80\x01\0\0missing\0\0\0\0\0one\ntwo\nthree", 29));
  CHECK_EQ(read(ends[0], &request, sizeof request), sizeof request);
  USE(request.name, request.mode);
  close(ends[1]);
  FILE* stream = fdopen(ends[0], "r");
  char line[16], *grown = NULL;
  size_t room = 0;
  USE(fgets(line, sizeof line, stream), 0600);
  while (getline(&grown, &room, stream) > 0) USE(grown, 0600);
  free(grown);
  fclose(stream);
  struct stat status;
  CHECK_OK(stat(".", &status));
  USE("missing", status.st_mode & 0777);
}

CASE(heap) {
  struct entry {
    char* name;
    int mode;
  }* entries = NULL;
  for (int count = 1; count < 40; count++) {
    entries = realloc(entries, count * sizeof *entries);  // NOLINT(bugprone-*)
    entries[count - 1] = (struct entry){strdup("missing"), count};
    free(memset(malloc(count), 1, count));
    if (count % 8 == 0) USE(entries[count / 2].name, entries[count / 2].mode);
  }
  for (int i = 0; i < 39; i++) free(entries[i].name);
  free(entries);
  int* cleared = calloc(4, sizeof *cleared);
  USE("missing", cleared[1]);
  free(cleared);
  char* printed = NULL;
  CHECK_OK(asprintf(&printed, "missing%d", 1));
  USE(printed, 0600);
  free(printed);
}

CASE(mappings) {
  size_t size = 4096;
  int* page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *page = PROT_READ | PROT_WRITE;
  CHECK_OK(mprotect(page, size, *page));
  CHECK_OK(syscall(SYS_mprotect, page, size, *page));
  CHECK_OK(madvise(page, size, MADV_DONTNEED));
  USE("missing", *page);
  CHECK_OK(munmap(page, size));
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int guarded_mode;
static _Atomic int racing_mode;

static void* work(void* own) {
  for (int i = 0; i < 20; i++) {
    pthread_mutex_lock(&lock);
    guarded_mode++;
    USE("missing", guarded_mode);
    pthread_mutex_unlock(&lock);
    racing_mode++;
    USE("missing", racing_mode + ++*(int*)own);
  }
  return NULL;
}

CASE(threads) {
  pthread_t threads[3];
  int counts[3] = {0};
  for (int i = 0; i < 3; i++) CHECK_EQ(pthread_create(&threads[i], NULL, work, &counts[i]), 0);
  for (int i = 0; i < 3; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
  USE("missing", counts[1]);
}

static volatile sig_atomic_t signaled_mode;
static sigjmp_buf way_out;

static void handle(int number) {
  signaled_mode += 8;
  chmod("missing", signaled_mode);
  if (number == SIGUSR2) siglongjmp(way_out, 1);
}

CASE(signals_and_longjmp) {
  volatile int attempts = 0;
  signal(SIGUSR1, handle);
  signal(SIGUSR2, handle);
  raise(SIGUSR1);
  USE("missing", signaled_mode);
  sigsetjmp(way_out, 1);
  USE("missing", attempts + signaled_mode);
  if (++attempts < 3) raise(SIGUSR2);
}

static int comparisons;

static int compare(const void* left, const void* right) {
  USE("missing", ++comparisons);
  return *(const int*)left - *(const int*)right;
}

CASE(callbacks) {
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare);
  USE("missing", comparisons);
}

CASE(children) {
  char word[8] = "exit";
  char* words[] = {program, word, NULL};
  int inherited = 0600;
  pid_t child = (pid_t)CHECK_OK(fork());
  if (child == 0) {
    sscanf("1", "%d", &inherited);  // NOLINT(bugprone-*)
    USE("missing", inherited);
    _exit(0);
  }
  CHECK_EQ(ending_of(child), 0);
  USE("missing", inherited);
  words[0] = "missing";
  CHECK_FAILS(execv(words[0], words), ENOENT);
  CHECK_FAILS(execl(words[0], word, word, NULL), ENOENT);
  if (posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0) ending_of(child);
}

CASE(sockets) {
  struct sockaddr_un address = {.sun_family = AF_UNIX}, peer;
  snprintf(address.sun_path, sizeof address.sun_path, "socket-%d", getpid());
  const int server = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK_OK(bind(server, (struct sockaddr*)&address, sizeof address));
  CHECK_OK(listen(server, 1));
  socklen_t size = sizeof peer;
  CHECK_OK(getsockname(server, (struct sockaddr*)&peer, &size));
  CHECK_OK(connect(client, (struct sockaddr*)&peer, size));
  const int accepted = (int)CHECK_OK(accept(server, (struct sockaddr*)&peer, &size));
  char data[8] = "data";
  struct iovec piece = {data, sizeof data};
  const struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
  CHECK_OK(sendmsg(client, &message, 0));
  CHECK_OK(recv(accepted, data, sizeof data, 0));
  CHECK_OK(sendmsg(accepted, &message, 0));
  CHECK_OK(unlink(address.sun_path));
}

int main(int argc, char** argv) {
  program = argv[0];
  return run_cases(argc, argv);
}
