// Knows the threads, and stops them for a change of layout.
//
// A thread in a system call is parked and needs no signal, so no call is ever cut short. A running
// one is sent the runtime's own signal, and parks in the handler.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

enum { MOST_YIELDS = 10000 };

static int replace(int* place, int old, int value) {
  return __atomic_compare_exchange_n(place, &old, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static void wake(int* word) { system_call(SYSCALL_FUTEX, (long)word, FUTEX_WAKE, 1, 0, 0, 0); }

static void lock(struct process* process) { take_lock(&process->lock); }
static void unlock(struct process* process) { release_lock(&process->lock); }

void forget_thread(struct process* process, struct thread* thread) {
  struct presence* presence = presence_of(process, thread);
  if (process->only_thread == thread) process->only_thread = NULL;
  STORE(thread->id, 0);
  STORE(presence->process, 0);
  STORE(presence->thread, 0);
}

// Threads that were killed, or executed another program, never gave their places back.
static void sweep(struct process* process) {
  struct relatives* relatives = process->relatives;
  uint32_t alive = 0;
  for (uint32_t i = 0; i < LOAD(relatives->presences_used); ++i) {
    struct presence* presence = &relatives->presences[i];
    const struct presence seen = *presence;
    if (seen.process == 0 || seen.thread == 0) continue;
    if (!is_gone(seen.process, seen.thread) || !replace(&presence->process, seen.process, 0)) {
      ++alive;
      continue;
    }
    STORE(process->threads[i].id, 0);
    STORE(presence->thread, 0);
  }
  STORE(relatives->sweep_at, alive < MOST_THREADS / 4 ? (2 * alive) + 64 : MOST_THREADS - 1);
}

static struct thread* add_thread(struct process* process, int id) {
  struct relatives* relatives = process->relatives;
  for (uint32_t i = 0, swept = 0; i < MOST_THREADS; ++i) {
    if (i >= LOAD(relatives->sweep_at) && !swept++) {
      sweep(process);
      i = 0;
    }
    struct presence* presence = &relatives->presences[i];
    if (LOAD(presence->thread) != 0 || !replace(&presence->thread, 0, id)) continue;
    presence->leaves_in_order = 0;
    STORE(presence->state, PARKED);
    STORE(presence->process, process_id());
    __atomic_fetch_max(&relatives->presences_used, i + 1, __ATOMIC_SEQ_CST);
    process->threads[i] = (struct thread){.id = id};
    return &process->threads[i];
  }
  fail("it has more than 16384 threads and related processes");
}

void set_timer(struct process* process, int on) {
  if ((process->flags & LAYOUT_ON_TIMER) == 0) return;
  // It runs out once, so that the program gets its time however long a change takes.
  const long period = on ? process->period_ms : 0;
  const long setting[] = {0, 0, period / 1000, period % 1000 * 1000000};
  process->timer_is_off = !on;
  system_call(SYSCALL_TIMER_SETTIME, process->timer, 0, (long)setting, 0, 0, 0);
}

// Also for the child of a fork, which has one thread and no timer.
void start_threads(struct process* process) {
  enum { MONOTONIC = 1 };
  // The kernel never sends the first. The second does no harm to a stranger with a relative's id.
  process->own_signal =
      (process->flags & LAYOUT_ON_CRASH) != 0 ? SIGNAL_URGENT : SIGNAL_STACK_FAULT;
  for (uint32_t i = 0; i < LOAD(process->relatives->presences_used); ++i)
    process->threads[i].id = 0;
  process->id = process_id();
  process->lock = process->has_threads = 0;
  process->spawner = NULL;
  process->only_thread = add_thread(process, process->id);
  STORE(presence_of(process, process->only_thread)->state, RUNNING);
  if ((process->flags & LAYOUT_ON_TIMER) == 0) return;
  int event[16];
  memset(event, 0, sizeof event);
  event[0] = OWN_SIGNAL_MARK;
  event[2] = process->own_signal;
  if (system_call(SYSCALL_TIMER_CREATE, MONOTONIC, (long)event, (long)&process->timer, 0, 0, 0) !=
      0) {
    fail("rerandomize: the kernel gave no timer");
  }
  process->timer_is_off = 1;
}

__attribute__((noinline)) static struct thread* meet_thread(struct process* process, int id) {
  const struct thread* spawner = LOAD(process->spawner);
  const int is_child = spawner != NULL && process_id() != process->id;
  if (is_child && spawner->spawning == LENDING_MEMORY) return &process->borrower;
  const uint64_t mask = block_signals();
  struct thread* thread = NULL;
  if (is_child) {
    const int blocks_own_signal = spawner->blocks_own_signal;
    start_threads(process);
    thread = process->only_thread;
    thread->blocks_own_signal = blocks_own_signal;
    STORE(presence_of(process, thread)->state, PARKED);
    process->due = (process->flags & LAYOUT_ON_FORK) != 0;
  } else {
    thread = add_thread(process, id);
  }
  set_signal_mask(mask);
  return thread;
}

struct thread* current_thread(struct process* process) {
  if (process->only_thread != NULL) return process->only_thread;
  const int id = (int)system_call(SYSCALL_GETTID, 0, 0, 0, 0, 0, 0);
  uint16_t* hint = &process->hints[id % 4096];
  struct thread* hinted = &process->threads[*hint];
  if (hinted->id == id) return hinted;
  for (uint32_t i = 0; i < LOAD(process->relatives->presences_used); ++i) {
    if (process->threads[i].id != id || presence_of(process, &process->threads[i])->thread != id)
      continue;
    *hint = i;
    return &process->threads[i];
  }
  return meet_thread(process, id);
}

void signal_thread(struct process* process, struct presence* presence) {
  if (!replace(&presence->state, RUNNING, BEING_SIGNALED)) return;
  struct signal_information information;
  memset(&information, 0, sizeof information);
  information.number = process->own_signal;
  information.code = SENT_BY_QUEUEING;
  information.value = OWN_SIGNAL_MARK;
  // Without the right to send it, the thread's next system call must do.
  system_call(SYSCALL_RT_TGSIGQUEUEINFO, presence->process, presence->thread, process->own_signal,
              (long)&information, 0, 0);
  replace(&presence->state, BEING_SIGNALED, SIGNALED);
}

void park(struct process* process, struct thread* thread) {
  int* state = &presence_of(process, thread)->state;
  if (replace(state, RUNNING, PARKED) || LOAD(*state) == PARKED) return;
  // A signal is on its way. It arrives on the way back from the kernel, and not in the next call.
  for (int i = 0; i < MOST_YIELDS && LOAD(*state) == BEING_SIGNALED; ++i) yield();
  system_call(SYSCALL_GETTID, 0, 0, 0, 0, 0, 0);
  STORE(*state, PARKED);
  wake(state);
}

static void stop_threads(struct process* process) {
  const long patience[] = {0, 10000000};
  for (int waits = 0; waits < 2; ++waits) {
    for (uint32_t i = 0; i < LOAD(process->relatives->presences_used); ++i) {
      struct presence* presence = &process->relatives->presences[i];
      while (LOAD(process->threads[i].id) != 0 && LOAD(presence->state) != PARKED) {
        signal_thread(process, presence);
        if (!waits || is_gone(presence->process, presence->thread)) break;
        system_call(SYSCALL_FUTEX, (long)&presence->state, FUTEX_WAIT, SIGNALED, (long)patience, 0,
                    0);
      }
    }
  }
}

static int is_due(const struct process* process) {
  return LOAD(process->due) || ((process->flags & LAYOUT_ON_CRASH) != 0 &&
                                LOAD(process->relatives->generation) != process->generation);
}

__attribute__((noinline)) static void change_layout(struct process* process) {
  STORE(process->switching, 1);
  stop_threads(process);
  STORE(process->due, 0);
  begin_turn(process);
  if ((process->flags & LAYOUT_ON_CRASH) != 0) {
    process->generation = LOAD(process->relatives->generation);
  } else {
    fill_randomly(process->key, sizeof process->key - 1);
  }
  for (unsigned i = 0; i < process->module_count; ++i) place_module(process, &process->modules[i]);
  end_turn(process);
  set_timer(process, 1);
  STORE(process->switching, 0);
}

// The lock keeps a child from being born into half a layout, or running on one that changes.
void begin_spawning(struct process* process, struct thread* thread, enum spawning kind) {
  if (thread->spawning != NOT_SPAWNING) return;
  lock(process);
  if (kind == FORKING) process->relatives->have_forked = 1;
  thread->spawning = kind;
  process->only_thread = NULL;
  STORE(process->spawner, thread);
}

int must_resume_slowly(const struct process* process) {
  return LOAD(process->switching) || is_due(process) || process->timer_is_off;
}

void resume(struct process* process, struct thread* thread) {
  if (thread->spawning != NOT_SPAWNING) {
    STORE(process->spawner, NULL);
    thread->spawning = NOT_SPAWNING;
    if (!process->has_threads) process->only_thread = thread;
    unlock(process);
  }
  presence_of(process, thread)->leaves_in_order = 0;
  // A slow relative may signal after the change. Left as signaled, the thread would get no other.
  if (LOAD(presence_of(process, thread)->state) != RUNNING) park(process, thread);
  for (;;) {
    replace(&presence_of(process, thread)->state, PARKED, RUNNING);
    if (!must_resume_slowly(process)) return;
    park(process, thread);
    lock(process);
    if (is_due(process)) {
      change_layout(process);
      scrub_stack(DEEP_SCRUB);
    }
    if (process->timer_is_off) set_timer(process, 1);
    unlock(process);
  }
}
