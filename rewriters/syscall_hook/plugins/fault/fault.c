// Makes system calls fail at random, by family. A failed call is not made at all.
//
// Threads share no generator: a draw is a function of the seed, of the thread's lineage and of how
// many draws that thread has made. So the order in which threads run does not matter to a replay.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The C library's headers come after that one.
#include <asm/ioctls.h>
#include <errno.h>
#include <sys/epoll.h>
#include <time.h>

#include "freestanding.h"
#include "rewriters/syscall_hook/plugins/fault/loading.h"
#include "rewriters/syscall_hook/plugins/journal/journal.h"

enum family { NO_FAMILY, DEVICE, FD, NETWORK, PROCESS, MEMORY, FAMILIES };

static const uint64_t CERTAIN = 1000000000000000000;

static const struct failure {
  uint8_t family;
  uint8_t errors[7];  // up to a zero
} failures[CALL_COUNT] = {
#define FAILS(call, family, ...) [CALL_##call] = {family, {__VA_ARGS__}},
#include "rewriters/syscall_hook/plugins/fault/failures.inc"
};

static uint64_t chances[FAMILIES];  // out of CERTAIN
static uint64_t seed;
static bool active;

// Gives the digits as a whole number, after scaling a fraction by `one`.
static uint64_t parse_number(const char* text, uint64_t one) {
  uint64_t number = 0;
  for (; *text != 0 && *text != '.'; ++text) number = (10 * number) + (*text - '0');
  number *= one;
  if (*text == '.') {
    while (*++text != 0) number += (one /= 10) * (*text - '0');
  }
  return number;
}

static uint64_t mix(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

static uint64_t draw(const struct history* history) {
  const uint64_t step = 0x9e3779b97f4a7c15;
  return mix(mix(mix(seed + step) + history->lineage) + (history->draws * step));
}

static void choose_seed(void) {
  uint32_t drawn = 0;  // short enough to type
  if (SYSTEM(getrandom, &drawn, sizeof drawn, 0) != sizeof drawn) {
    struct timespec now = {0};
    SYSTEM(clock_gettime, CLOCK_REALTIME, &now);
    drawn = mix(now.tv_sec + mix(now.tv_nsec));
  }
  seed = drawn;
}

static void tell_seed(void) {
  struct thread* self = this_thread();
  struct line line;
  start_line(&line, LONGEST_LINE);
  PRINT(&line, "fault: seed=%u\n", seed);
  if (journal_descriptor(self) != NO_DESCRIPTOR) return write_text(self, line.text, line.length);
  if (rewritelab_option("seed") == NULL) SYSTEM(write, 2, line.text, line.length);
}

void rewritelab_on_start(int argc, char** argv, char** environment) {
  static const char* const names[FAMILIES] = {"", "device", "fd", "network", "process", "memory"};
  (void)argc, (void)argv;
  for (int family = DEVICE; family < FAMILIES; ++family) {
    const char* option = rewritelab_option(names[family]);
    if (option != NULL) chances[family] = parse_number(option, CERTAIN);
    active |= chances[family] != 0;
  }
  const char* log = rewritelab_option("log");
  if (!active && log == NULL) return;
  const char* startup = rewritelab_option("startup");
  if (startup == NULL || strcmp(startup, "spare") == 0) watch_loading(environment);
  if (resume_journal((const char*[]){"plugin", "log", "seed", NULL}, &seed)) return;
  if (log != NULL) open_journal("fault", log);
  const char* given = rewritelab_option("seed");
  given != NULL ? (void)(seed = parse_number(given, 1)) : choose_seed();
  if (active) tell_seed();
  active = true;
}

static bool is_empty(uintptr_t path) {
  char first = 0;
  rewritelab_read(&first, path, 1);
  return first == 0;
}

// The error for this use of the call, or zero if such a use cannot fail.
static int fit_error(const struct rewritelab_call* call, const struct call_signature* signature,
                     int error) {
  const long* arguments = call->arguments;
  const int command = (int)arguments[1];
  switch (signature->id) {
    case CALL_brk: return (uintptr_t)arguments[0] > (uintptr_t)SYSTEM(brk, 0) ? error : 0;
    case CALL_mremap:
      return arguments[2] > arguments[1] || (arguments[3] & MREMAP_FIXED) ? error : 0;
    case CALL_madvise:
      return arguments[2] == MADV_DONTNEED || arguments[2] == MADV_FREE ? 0 : error;
    case CALL_ioctl:
      return command == FIOCLEX || command == FIONCLEX || command == FIONBIO ? 0 : error;
    case CALL_fcntl:
      if (signature->result == RESULT_DESCRIPTOR) return EMFILE;
      return signature->count == 3 && signature->arguments[2].type == TYPE_FLOCK &&
                     signature->arguments[2].access == ACCESS_READS
                 ? error
                 : 0;
    case CALL_epoll_ctl: return command == EPOLL_CTL_ADD ? error : 0;
    case CALL_signalfd:
    case CALL_signalfd4: return (int)arguments[0] == -1 ? error : 0;
    case CALL_newfstatat:
    case CALL_statx: return is_empty(arguments[1]) ? ENOMEM : error;
    case CALL_prlimit64: return arguments[2] != 0 ? error : 0;
    case CALL_kill:
      return (int)arguments[0] == 0 || (int)arguments[0] == this_thread()->process ? 0 : error;
    default: return error;
  }
}

static int choose_error(const struct failure* failure, uint64_t drawn) {
  int count = 1;
  while (failure->errors[count] != 0) ++count;
  return failure->errors[mix(drawn) % count];
}

__attribute__((noinline)) static void log_failure(struct thread* self,
                                                  const struct rewritelab_call* call,
                                                  const struct call_signature* signature,
                                                  long result) {
  struct line line;
  struct shown_call shown;
  start_entry(&line, self);
  put_entry(&line, &shown, call, signature);
  put_exit(&line, &shown, result);
  put(&line, " (INJECTED)");
  write_line(self, &line);
}

static bool is_spared(const struct rewritelab_call* call) {
  return (call->flags & (REWRITELAB_FROM_DEFENSE | REWRITELAB_FROM_VDSO)) || is_loading(call);
}

long rewritelab_on_call(struct rewritelab_call* call) {
  if (!active) return rewritelab_perform(call);
  struct call_signature room;
  const struct call_signature* signature = exact_signature(call, &room);
  const struct failure* failure = &failures[signature->id];
  const uint64_t chance = chances[failure->family];
  struct thread* self = this_thread();
  if (is_spared(call) || chance == 0) return perform_beside_journal(call, signature, self);

  const uint64_t drawn = draw(&self->history);
  ++self->history.draws;
  const bool fails = (uint64_t)((unsigned __int128)drawn * CERTAIN >> 64) < chance;
  const int error = fails ? fit_error(call, signature, choose_error(failure, drawn)) : 0;
  if (error == 0) {
    const long result = perform_beside_journal(call, signature, self);
    // The program makes it anew, and must get the same draw: signals come at other times in a
    // replay.
    if (result == REWRITELAB_RESTART) --self->history.draws;
    return result;
  }
  // brk has no error number: it fails by leaving the end where it is.
  const long result = signature->id == CALL_brk ? SYSTEM(brk, 0) : -error;
  if (journal_descriptor(self) != NO_DESCRIPTOR) log_failure(self, call, signature, result);
  return result;
}

void rewritelab_on_unhooked(const char* report) {
  (void)report;
  if (active) withhold_journal(this_thread());
}
