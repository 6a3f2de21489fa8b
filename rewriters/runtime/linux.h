// The kernel's constants and structures that are the same on every ISA.
// SPDX-License-Identifier: MIT
#pragma once

#include "guest.h"

enum {
  PROTECT_NONE = 0,
  PROTECT_READ = 1,
  PROTECT_WRITE = 2,
  PROTECT_READ_WRITE = 3,
  PROTECT_EXECUTE = 4,
  PROTECT_READ_EXECUTE = 5,
  PROTECT_ALL = 7,
};
enum {
  MAP_AT_ADDRESS = 0x10,
  MAP_SHARED_MEMORY = 0x4021,
  MAP_UNRESERVED_MEMORY = 0x4022,
  MAP_POPULATED_MEMORY = 0x8022,
};

enum {
  SIGNAL_ILLEGAL = 4,
  SIGNAL_TRAP = 5,
  SIGNAL_ABORT = 6,
  SIGNAL_BUS = 7,
  SIGNAL_ARITHMETIC = 8,
  SIGNAL_KILL = 9,
  SIGNAL_FAULT = 11,
  SIGNAL_STACK_FAULT = 16,
  SIGNAL_STOP = 19,
  SIGNAL_URGENT = 23,
  SIGNAL_BAD_CALL = 31,
  LAST_SIGNAL = 64,
};
enum { USE_HUGE_PAGES = 14, POPULATE_FOR_READING = 22, POPULATE_FOR_WRITING = 23 };
enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1 };
enum { HANDLER_DEFAULT, HANDLER_IGNORE };
enum { SIGNALS_BLOCK, SIGNALS_UNBLOCK, SIGNALS_SET };
enum { SENT_BY_QUEUEING = -1, SENT_BY_TIMER = -2 };
#define ACTION_WITH_INFORMATION 4UL
#define ACTION_ON_STACK 0x08000000UL
#define ACTION_RESTARTS 0x10000000UL
#define ACTION_NESTS 0x40000000UL
#define ACTION_ONCE 0x80000000UL

static inline uint64_t signal_bit(int signal) { return UINT64_C(1) << (signal - 1); }
#define UNBLOCKABLE_SIGNALS (signal_bit(SIGNAL_KILL) | signal_bit(SIGNAL_STOP))
#define CRASH_SIGNALS                                                                  \
  (signal_bit(SIGNAL_ILLEGAL) | signal_bit(SIGNAL_TRAP) | signal_bit(SIGNAL_ABORT) |   \
   signal_bit(SIGNAL_BUS) | signal_bit(SIGNAL_ARITHMETIC) | signal_bit(SIGNAL_FAULT) | \
   signal_bit(SIGNAL_BAD_CALL))

struct signal_information {
  int number, error, code;
  union {
    uintptr_t address;
    int sender;
  };
  int value;
  int rest[25];
};

static inline int is_error(long result) { return (unsigned long)result > -4096UL; }

static inline void yield(void) { system_call(SYSCALL_SCHED_YIELD, 0, 0, 0, 0, 0, 0); }

static inline int process_id(void) { return (int)system_call(SYSCALL_GETPID, 0, 0, 0, 0, 0, 0); }
static inline int thread_id(void) { return (int)system_call(SYSCALL_GETTID, 0, 0, 0, 0, 0, 0); }

enum { LOCK_FREE, LOCK_HELD, LOCK_WANTED };

static inline void take_lock(int* word) {
  int expected = LOCK_FREE;
  if (__atomic_compare_exchange_n(word, &expected, LOCK_HELD, 0, __ATOMIC_SEQ_CST,
                                  __ATOMIC_SEQ_CST))
    return;
  while (__atomic_exchange_n(word, LOCK_WANTED, __ATOMIC_SEQ_CST) != LOCK_FREE)
    system_call(SYSCALL_FUTEX, (long)word, FUTEX_WAIT, LOCK_WANTED, 0, 0, 0);
}

static inline void release_lock(int* word) {
  if (__atomic_exchange_n(word, LOCK_FREE, __ATOMIC_SEQ_CST) == LOCK_WANTED)
    system_call(SYSCALL_FUTEX, (long)word, FUTEX_WAKE, 1, 0, 0, 0);
}

static inline int is_gone(int process, int thread) {
  enum { NO_SUCH_PROCESS = -3 };
  return system_call(SYSCALL_TGKILL, process, thread, 0, 0, 0, 0) == NO_SUCH_PROCESS;
}

static inline void send_again(int signal, const struct signal_information* information) {
  system_call(SYSCALL_RT_TGSIGQUEUEINFO, process_id(), thread_id(), signal, (long)information, 0,
              0);
}

// Returns the mask that was in force.
static inline uint64_t set_signal_mask(uint64_t blocked) {
  uint64_t old = 0;
  system_call(SYSCALL_RT_SIGPROCMASK, SIGNALS_SET, (long)&blocked, (long)&old, sizeof old, 0, 0);
  return old;
}
static inline uint64_t block_signals(void) { return set_signal_mask(~UINT64_C(0)); }

// On one ISA, qemu-user 7 takes the structure to be a word longer, with the mask last.
struct padded_action {
  struct signal_action action;
  uint64_t mask_again;
};
static inline struct padded_action pad_action(struct signal_action action) {
  return (struct padded_action){action, action.mask};
}

static inline long set_action(int signal, const struct signal_action* action,
                              struct signal_action* old) {
  // Two, since qemu-user writes the old action before it reads the new.
  struct padded_action padded, previous;
  if (action != NULL) padded = pad_action(*action);
  const long result = system_call(SYSCALL_RT_SIGACTION, signal, action ? (long)&padded : 0,
                                  old ? (long)&previous : 0, sizeof(uint64_t), 0, 0);
  if (old != NULL && result == 0) *old = previous.action;
  return result;
}

// The dynamic loader's list, as it keeps it for debuggers.
struct loaded_file {
  uintptr_t bias;
  const char* name;
  const uintptr_t* dynamic;  // pairs of tag and value
  const struct loaded_file* next;
};
struct loader {
  int version;
  const struct loaded_file* first;
};
