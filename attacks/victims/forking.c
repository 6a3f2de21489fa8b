// The supervisor of a forking server. A worker under a blind attack runs arbitrary pieces of this
// program, perhaps on a real kernel. So it is not root, cannot fork, holds none of the supervisor's
// streams but the log, and is ended by timers of its own: the program has no `kill` to stray into.
#include "forking.h"

#include <freestanding_syscall.h>
#include <stdint.h>

#define CALL(name, ...) CALL_WITH(SYSCALL_##name, __VA_ARGS__, 0, 0, 0, 0)
#define CALL_WITH(number, a, b, c, d, ...) \
  long_system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0)

enum { MOST_REQUEST = 16384, MOST_REPLY = 255, STATUS_FAILED = 1, NOBODY = 65534 };
enum { SIGKILL = 9, SIGCHLD = 17, SIGNAL_BITS = 0x7f, RLIMIT_CORE = 4, RLIMIT_NPROC = 6 };
enum { CLOCK_MONOTONIC = 1, CLOCK_PROCESS_CPUTIME_ID = 2, SECOND = 1000000000 };
enum { READER, WRITER };

struct time {
  long seconds, nanoseconds;
};

struct notification {
  long value;
  int signal, method, unused[12];
};

static const uint64_t none_at_all[2];
static const struct notification fatal = {.signal = SIGKILL};

// The processor time that a worker gets. It follows from what starting took, so that it suits a
// real processor and an emulated one alike, however busy the machine is.
static long allowance(void) {
  enum { STARTS = 3, LEAST = 100000 };
  struct time used = {0, 0};
  CALL(CLOCK_GETTIME, CLOCK_PROCESS_CPUTIME_ID, &used);
  return STARTS * (used.seconds * SECOND + used.nanoseconds) + LEAST;
}

static void die_after(int clock, long nanoseconds) {
  const struct time setting[] = {{0, 0}, {nanoseconds / SECOND, nanoseconds % SECOND}};
  int timer = 0;
  CALL(TIMER_CREATE, clock, &fatal, &timer);
  CALL(TIMER_SETTIME, timer, 0, setting);
}

static void become_worker(const int request[2], const int reply[2], long nanoseconds) {
  CALL(DUP3, request[READER], STDIN);
  CALL(DUP3, reply[WRITER], STDOUT);
  CALL(CLOSE, request[READER]);
  CALL(CLOSE, reply[READER]);
  CALL(CLOSE, reply[WRITER]);
  CALL(PRLIMIT64, 0, RLIMIT_NPROC, none_at_all);
  die_after(CLOCK_PROCESS_CPUTIME_ID, nanoseconds);
  die_after(CLOCK_MONOTONIC, 2L * SECOND);  // for one that sleeps
}

static void log_death(int signal) {
  char line[] = "worker died of signal 00\n";
  line[sizeof line - 4] += signal / 10;
  line[sizeof line - 3] += signal % 10;
  tell(STDERR, line);
}

static bool pass_on_reply(long worker, int descriptor) {
  struct {
    uint8_t timed_out, size;
    char text[MOST_REPLY];
  } reply;
  reply.size = 0;
  while (reply.size < MOST_REPLY) {
    long done = read(descriptor, reply.text + reply.size, MOST_REPLY - reply.size);
    if (done <= 0) break;
    reply.size += done;
  }
  CALL(CLOSE, descriptor);
  int status = 0;
  if (CALL(WAIT4, worker, &status) != worker) return false;
  const int signal = status & SIGNAL_BITS;
  if (signal != 0) log_death(signal);
  reply.timed_out = signal == SIGKILL;
  return send_all(STDOUT, &reply, sizeof reply - MOST_REPLY + reply.size);
}

int serve_connections(void (*handler)(const void*), const void* context) {
  const long nanoseconds = allowance();
  CALL(PRLIMIT64, 0, RLIMIT_CORE, none_at_all);
  CALL(SETUID, NOBODY);  // fails for all but root, who alone needs it
  for (;;) {
    char said[MOST_REQUEST];
    uint16_t size = 0;
    if (!receive_all(STDIN, &size, sizeof size) || size > sizeof said) return STATUS_FAILED;
    if (size == 0) return 0;
    int request[2], reply[2];
    if (!receive_all(STDIN, said, size) || CALL(PIPE2, request) < 0 || CALL(PIPE2, reply) < 0 ||
        !send_all(request[WRITER], said, size)) {
      return STATUS_FAILED;
    }
    CALL(CLOSE, request[WRITER]);
    const long worker = CALL(CLONE, SIGCHLD);
    if (worker == 0) {
      become_worker(request, reply, nanoseconds);
      handler(context);
      _exit(0);
    }
    CALL(CLOSE, request[READER]);
    CALL(CLOSE, reply[WRITER]);
    if (worker < 0 || !pass_on_reply(worker, reply[READER])) return STATUS_FAILED;
  }
}
