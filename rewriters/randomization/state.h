// The randomizing runtime's state. All of it lies just below one random address, which is kept as a
// constant in code and nowhere else. Every module's runtime works on the same state.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/randomization/layout.h"
#include "rewriters/runtime/runtime.h"

enum { MOST_MODULES = 512, MOST_THREADS = 16384, LARGEST_FRAME = 5120 };
enum { TARGET_CACHE_DISTANCE = 12 << 20 };

struct placed_module {
  const struct layout_record* record;
  uintptr_t image;
  uint32_t unit_count;
  int is_new;         // it has had no layout yet
  int32_t* shifts;    // by unit: how far it is from its template
  int32_t* previous;  // the same for the last layout
  uint32_t* order;    // the units, by their present addresses
  uintptr_t block, block_end;
};

struct generator {
  uint32_t input[16], output[16];
  unsigned used;
};

// A thread is parked while it is in a system call or waits for a new layout. It then runs only
// stationary code, and will look at the layout before it runs any other.
enum thread_state { PARKED, RUNNING, BEING_SIGNALED, SIGNALED };

// What related processes know of a thread.
struct presence {
  int thread, process;
  int state;
  int leaves_in_order;  // it was last seen going into exit or exec
};

struct relatives {
  uint32_t generation, published_generation;
  int turn;  // the process that is changing its layout
  int have_forked;
  uint32_t presences_used, sweep_at;
  int segments[MOST_MODULES];
  struct presence presences[MOST_THREADS];
};

enum spawning { NOT_SPAWNING, FORKING, LENDING_MEMORY };

struct thread {
  int id;  // 0 unless it belongs to this address space
  enum spawning spawning;
  int blocks_own_signal;  // as the program sees it
  int holds_own_signal;   // the program was sent one meanwhile, so it really is blocked
  long call;
  uintptr_t operand;       // where the call has its signal mask, or reports its child
  uintptr_t timed_out_at;  // where the timer last found it, if it has made no call since
  int was_woken;           // by a signal, so that mask is in force no more
};

// Stands in for the mask that a call waits under. The program may see its address.
struct stand_in_mask {
  uintptr_t pointer, size;  // as pselect takes them
  uint64_t mask;
};

struct process {
  uint32_t flags, period_ms;
  uintptr_t page_size;
  uint32_t key[8], generation;
  struct generator generator;
  unsigned module_count;
  struct placed_module modules[MOST_MODULES];

  int id, own_signal, timer, timer_is_off;
  int lock, switching, due, has_written, has_threads;
  struct thread* only_thread;  // null if there may be others
  struct thread* spawner;
  struct relatives* relatives;
  struct stand_in_mask* masks;  // by thread; null without a timer
  uint64_t watched_signals;
  struct signal_action actions[LAST_SIGNAL + 1];  // as the program set them

  uint16_t hints[4096];  // by thread id
  // A child of vfork has this record. It leaves the state alone, for that is its parent's.
  struct thread borrower;
  struct thread threads[MOST_THREADS];
  __attribute__((aligned(16))) uint8_t frames[MOST_THREADS][LARGEST_FRAME];
};

extern const struct layout_record this_layout;

#define HIDDEN_BELOW ((TARGET_CACHE_DISTANCE + sizeof(struct process) + 65535) / 65536 * 65536)
static inline struct process* this_process(void) {
  return (struct process*)(hidden_address() - HIDDEN_BELOW);
}

#define TABLE(type, module, name) \
  ((const struct type*)((module)->image + (module)->record->name.begin))
#define TABLE_END(type, module, name) \
  ((const struct type*)((module)->image + (module)->record->name.end))

static inline int holds(const struct placed_module* module, struct span span, uintptr_t address) {
  return address - module->image - span.begin < span.end - span.begin;
}
// In any table whose entries start with an address: the last at or before `offset`, or null.
const void* find_entry(const struct placed_module* module, struct span table, size_t entry_size,
                       uintptr_t offset);

// random.c
void fill_randomly(void* bytes, size_t size);
void start_generator(struct process* process, uint32_t stream);
uint32_t draw_below(struct generator* generator, uint32_t limit);

// placement.c
void place_module(struct process* process, struct placed_module* module);
void protect_in_place(const struct process* process, const struct placed_module* module);
struct placed_module* placed_module_at(struct process* process, uintptr_t address);

// sharing.c
void begin_turn(struct process* process);
void end_turn(struct process* process);
int attach_block(struct process* process, struct placed_module* module, uint64_t mark);
int create_shared_block(struct process* process, struct placed_module* module);

// threads.c. All but `current_thread` and `park` need every signal blocked.
struct thread* current_thread(struct process* process);
static inline struct presence* presence_of(struct process* process, const struct thread* thread) {
  return &process->relatives->presences[thread - process->threads];
}
void start_threads(struct process* process);
void park(struct process* process, struct thread* thread);
void resume(struct process* process, struct thread* thread);
int must_resume_slowly(const struct process* process);
void begin_spawning(struct process* process, struct thread* thread, enum spawning kind);
void forget_thread(struct process* process, struct thread* thread);
void set_timer(struct process* process, int on);
void signal_thread(struct process* process, struct presence* presence);

// gates.c. Returns the stand-in for the operand of the thread's call, or 0 if it needs none.
uintptr_t fill_stand_in(struct process* process, const struct thread* thread);

// signal_actions.c. The program sees the runtime's own signal as blocked when it says so.
void start_live_signals(struct process* process);
long install_action(struct process* process, int signal, const struct signal_action* action);
uint64_t apparent_mask(const struct process* process, const struct thread* thread, uint64_t real);
uint64_t adopt_mask(struct process* process, struct thread* thread, uint64_t apparent);
// Tells the runtime's own signals from the program's.
enum { OWN_SIGNAL_MARK = 0x726c6162 };

// mardu/crashes.c
int is_near_code(struct process* process, uintptr_t address);
void child_was_reaped(struct process* process, int child);
