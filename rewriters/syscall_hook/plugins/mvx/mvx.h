// What the parts of the plugin mvx share. Each process of the program is a team of variants.
//
// A team takes strict turns: the followers post a request, the leader compares them with its own,
// acts and answers. Most functions here run alike in every variant, and only the functions of
// exchange.c know which way the bytes go.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/syscall_hook/plugins/calls/constants.h"
// The constants come first, since they choose what the other headers declare.
#include <errno.h>
#include <freestanding.h>

#include "rewriters/runtime/linux.h"
#include "rewriters/syscall_hook/plugins/calls/calls.h"

// A system call of the plugin's own.
#define OWN(name, ...) OWN_CALL(__NR_##name, __VA_ARGS__ __VA_OPT__(, ) 0, 0, 0, 0, 0, 0)
#define OWN_CALL(number, a, b, c, d, e, f, ...) \
  system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define NORETURN __attribute__((noreturn))

enum { MOST_TEAMS = 512, MOST_THREADS = 256, MOST_NOTES = 128, MOST_COPIES = 64 };
enum { WINDOW = 65536, REMARK_SIZE = 160, TICKS_PER_SECOND = 10 };
enum { SIGNAL_CHILD = 17, POKE = SIGNAL_BAD_CALL };
// The plugin catches these even if the program does not.
#define GUARDED_SIGNALS (CRASH_SIGNALS & ~signal_bit(SIGNAL_ABORT))
// The hook needs these, so they are never really blocked.
#define HOOKS_SIGNALS (signal_bit(SIGNAL_ILLEGAL) | signal_bit(SIGNAL_FAULT))

// ---- In shared memory.

// A counter that others wait for goes up in steps that leave room for two flags.
enum { GONE = 1, AWAITED = 2, STEP = 4 };

struct lane {
  _Alignas(64) uint32_t posted;
  int process;
  int status;          // as from wait, if the watcher is its parent
  uint32_t allowance;  // the ticks that this follower grants a late leader
  bool gave_up;        // the remark says why; otherwise it is what a defense had to say
  char remark[REMARK_SIZE];
  _Alignas(64) uint8_t window[WINDOW];
};

struct team {
  uint32_t leader;  // its process; 0 until that is known
  uint32_t arrived;
  bool disbanded;                // the leader has become another program
  uint32_t turns[MOST_THREADS];  // counts the answers to each thread
  struct lane lanes[];           // the leader's comes first
};
#define NO_LEADER UINT32_MAX

struct run {
  int followers;
  uint32_t timeout;  // in ticks
  bool loaders_differ;
  uint32_t members[MOST_TEAMS];  // who still needs each team's place; 0 for a free one
  _Alignas(64) uint8_t teams[];
};

// ---- In each variant.

// What variants agree on before anything is done. A fault or a counter has a negative number.
struct request {
  long number;
  long values[6];
};
enum { REQUEST_COUNTER = -LAST_SIGNAL - 1 };

// A call may leave the plugin with REWRITELAB_RESTART at any stage, and goes on from there.
enum stage { STAGE_NEW, STAGE_ACTED, STAGE_ANSWERED, STAGE_FINISHED };

struct thread {
  bool exists, was_poked;
  enum stage stage;
  long result;
  uint32_t turn, posted;
  int id;                  // the leader's
  int received;            // one more than a descriptor that this call holds
  uintptr_t cleared_word;  // the kernel zeroes it when the thread has ended
  uintptr_t robust_list;
};

// A signal on its way to the program's handler.
struct note {
  enum { NOTE_DEFERRED, NOTE_DUE, NOTE_RAISED } state;
  int thread;
  bool was_blocked;         // only the mask of a call such as sigsuspend let it through
  uint64_t information[6];  // all of a siginfo_t that the kernel uses
};

struct variant {
  // A child inherits these.
  struct run* run;
  int index;  // 0 in the leader
  int socket, registry, parent;
  bool has_shared_memory, is_racy;
  int copy_count;
  uintptr_t copies[MOST_COPIES];  // the files that are mapped shared and writable
  uint64_t known_actions, unsettled_actions;
  struct signal_action actions[LAST_SIGNAL + 1];

  struct team* team;
  int team_number;
  uint32_t steps, spins;
  long processor_seconds;
  size_t position;
  struct request request;
  struct birth {
    int team_number, thread;
    struct variant* variant;
  } birth;
  uint32_t next_ticket, ticket_served, newborn_waits;
  uintptr_t leaving;
  uint32_t poked_at, pokes;
  int timer;  // one more than its number
  int running, thread_count, note_count;
  struct thread threads[MOST_THREADS];
  struct note notes[MOST_NOTES];
};

// Null if there are no followers. A child of vfork changes it, so keep a copy across any wait in
// which another thread may run.
extern struct variant* self;

struct call {
  struct rewritelab_call* raw;
  const struct call_signature* signature;
};

static inline bool is_leader(void) { return self->index == 0; }
static inline struct thread* running(void) { return &self->threads[self->running]; }
static inline struct lane* own_lane(void) { return &self->team->lanes[self->index]; }
static inline size_t least(size_t a, size_t b) { return a < b ? a : b; }
static inline bool fetch(void* to, uintptr_t from, size_t size) {
  return rewritelab_read(to, from, size) == size;
}
static inline void* allocate(size_t size, int sharing) {
  const long place =
      OWN(mmap, 0, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  return is_failure(place) ? NULL : (void*)place;
}

// The kernel's forms of struct iovec and struct msghdr.
struct span {
  uintptr_t address;
  size_t size;
};
struct message {
  uintptr_t name;
  uint32_t name_size;
  struct span vectors, control;
  int flags;
};
enum { MOST_VECTORS = 1024, MESSAGE_STRIDE = 64 };

// mvx.c
long perform_instead(struct rewritelab_call* call, long number, long a, long b, long c, long d);

// policy.c
enum handling { IN_EACH, IN_LEADER, DECLINED, UNSUPPORTED };
const struct call_signature* refined_signature(const struct rewritelab_call* call,
                                               struct call_signature* room);
enum handling handling_of(struct call call);

// exchange.c
long sleep_on(uint32_t* word, uint32_t value, uint32_t ticks);  // 0 ticks is for ever
void wake(uint32_t* word);
void mark_gone(struct lane* lane);
void begin_request(const struct request* request);
void agree_on(int argument, const void* value, size_t size);
// Returns whether all of it could be read.
bool agree_on_memory(int argument, uintptr_t address, size_t size);
// A follower returns from these two when its answer is there. The second makes an empty request.
void end_request(void);
void acknowledge(void);
void post(void);
void begin_answer(void);
void await_turn(struct variant* variant, int thread);
void share(void* value, size_t size);
// In a follower, `size` is only the room that there is.
void share_memory(uintptr_t address, size_t size);
void end_answer(void);

// requests.c, answers.c
void compare_call(struct call call);
void share_outputs(struct call call, long result);
uint64_t own_pointer(uint64_t leaders);

// reports.c
void remember_remark(uintptr_t text, size_t size);
void abandon(struct lane* lane, const char* reason);
void await_departures(void);
NORETURN void requests_differ(int follower, const struct request* theirs);
NORETURN void contents_differ(int follower, int argument, long offset);
NORETURN void follower_is_lost(int follower);
NORETURN void leader_is_late(int follower);
NORETURN void give_up(const char* reason);
NORETURN void give_up_at_call(const char* reason);

// descriptors.c
int hide_descriptor(int descriptor);
void close_all_but(int kept);
// Returns whether the call was about the plugin's socket, and has been dealt with.
bool guard_socket(struct call call, long* result);
void send_descriptor(int descriptor);
int receive_descriptor(void);
long map_file(struct rewritelab_call* call);
long map_file_too(struct rewritelab_call* call);
void copy_shared_pages(const struct rewritelab_call* call, uintptr_t place);
void forget_copies(uintptr_t begin, size_t size);

// signals.c. Those that return bool give false if the call must be restarted.
bool settle_actions(struct rewritelab_call* call);
long change_action(struct rewritelab_call* call);
bool has_deferred_signals(void);
void withdraw_signals(struct call call);
bool choose_signals(struct call call);
void share_signals(void);
bool raise_signals(struct rewritelab_call* call);
void translate_signal(uint64_t* information);

// threads.c
long perform_in_turn(struct rewritelab_call* call);
void resume(struct variant* variant, int thread);
long start_thread(struct rewritelab_call* call);
void enter_thread(void);
NORETURN void end_thread(struct rewritelab_call* call);

// processes.c
struct team* team_of(struct run* run, int number);
void leave_team(struct run* run, int number);
// Returns in each variant.
void start_first_team(const struct run* settings);
long clone_flags(const struct rewritelab_call* call);
long prepare_process(struct call call);
long start_process(struct call call);
long replace_program(struct rewritelab_call* call);
void reap_followers(void);
NORETURN void end_process(struct rewritelab_call* call);

// watcher.c
void start_followers(int socket);
void report_to_watcher(void);

// variants.c
// Returns whether the variants' loaders each find libraries of their own.
bool check_variants(int followers);
NORETURN void enter_variant(uintptr_t* stack);
struct variant* handed_over(uintptr_t* stack);
