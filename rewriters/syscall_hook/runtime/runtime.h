// The path of a hooked call, and the state that the hook's parts share.
//
// A trampoline saves the registers in a *frame* on the program's stack, and the plugin runs on the
// stack of a *slot*. The real call is made back at the frame, where signals are at home.
// SPDX-License-Identifier: MIT
#pragma once

#include "rewriters/runtime/launching/launching.h"

// The ISA's, by way of the include path.
#include "hook.h"
#include "isa/hook_layout.h"
#include "rewriters/syscall_hook/abi.h"
#include "rewriters/syscall_hook/record.h"

#define UNLIKELY(condition) __builtin_expect((condition) != 0, 0)

// The runtime needs these at any moment, so the program only seems to block or handle them.
#define OWN_SIGNALS (signal_bit(SIGNAL_ILLEGAL) | signal_bit(SIGNAL_FAULT))

enum { INTERRUPTED = -4, BAD_ADDRESS = -14 };
enum { BORN = 1, BORN_WITHOUT_HANDLERS = 2, BORN_IN_A_COPY = 4 };

struct frame {
  // A signal handler sets the first two, so each is written by itself.
  union {
    struct {
      volatile uint8_t holds_mask;   // signals are blocked, and `mask` is to be put back
      volatile uint8_t interrupted;  // a signal waits for the end of the call
      uint8_t restarts;
      uint8_t birth;
      uint8_t returns_from_signal;
    };
    volatile uint64_t state;
  };
  volatile uint64_t mask;
  struct program_registers registers;
};

struct __attribute__((aligned(64))) slot {
  int is_claimed;
  int leaver;  // a thread that claimed it for a call that may never return
  struct slot* next;
  struct frame* frame;
  uintptr_t suspended;  // the plugin's stack pointer during the real call
  uintptr_t next_instruction;
  uintptr_t waiter;  // that of a signal handler which is finishing the call
  struct rewritelab_call call;
};

_Static_assert(offsetof(struct frame, interrupted) == FRAME_INTERRUPTED &&
                   offsetof(struct frame, restarts) == FRAME_RESTARTS &&
                   offsetof(struct frame, mask) == FRAME_MASK &&
                   offsetof(struct slot, next) == SLOT_NEXT &&
                   offsetof(struct slot, frame) == SLOT_FRAME &&
                   offsetof(struct slot, suspended) == SLOT_SUSPENDED &&
                   RESULT_RESTART == REWRITELAB_RESTART,
               "hook.S relies on these");

static inline uintptr_t program_sp(const struct frame* frame) { return (uintptr_t)(frame + 1); }
static inline struct frame* frame_below(uintptr_t sp) { return (struct frame*)sp - 1; }

// Set at the start. It lies among the runtime's constants, so the program cannot write to it.
struct fixed {
  struct hook_callbacks plugin;
  uintptr_t page, bias, stack;
  int is_sealed;
};
extern struct fixed fixed;

struct process {
  int watches_writes;  // some generated code is writable to the program
  int has_open_pages;
  int id;
  int threads, borrowers;  // the second are the children that share its memory but not its handlers
};
extern struct process process;
extern const volatile struct hook_record hook_record;

void* memcpy(void* to, const void* from, size_t size);
void* memset(void* to, int byte, size_t size);

// start.c. A plugin's code has no markers, though the program may ask for them to be enforced.
void unguard_plugin(void);

// support.c
uintptr_t map_memory(uintptr_t wish, size_t size);
void* allocate(size_t size);  // whole pages, which cost nothing until they are touched
void release(uintptr_t begin, size_t size);
void* grow(void* array, size_t* capacity, size_t entry_size);
void protect(uintptr_t begin, uintptr_t end, int protection);
size_t read_program(void* to, uintptr_t from, size_t size);
int is_readable(uintptr_t address);
int same_bytes(const void* first, const void* second, size_t size);
// The rest of `text` if it starts with `prefix`, or null.
const char* after_prefix(const char* text, const char* prefix);
// One lock covers slots, regions and detours. Signals wait, so its holder always lets go.
void lock(void);
void unlock(void);

// reports.c
__attribute__((noreturn)) void stop(const char* detail);
__attribute__((noreturn)) void fail(const char* reason);
void report_unhooked(const char* what, const char* name);
void check_executed_file(const struct rewritelab_call* call);

// slots.c
extern uint8_t hook_has_threads;
void keep_enough_slots(void);
struct slot* slot_holding(uintptr_t sp);
void run_on_slot(void (*function)(void*), void* argument);
void free_slots(int leaver, const struct slot* kept);  // 0 stands for any leaver

// calls.c
long perform(struct rewritelab_call* call);
void frame_of(const struct rewritelab_call* call, uintptr_t registers[4]);
// Blocks all signals and gives the old mask; false if a signal was quicker.
int hold_signals(const struct frame* frame, uint64_t* mask);

// spawning.c
long perform_spawn(struct slot* slot, const struct rewritelab_call* call);
void finish_birth(struct slot* slot);
long perform_exit(struct slot* slot, const struct rewritelab_call* call);
long perform_departure(struct slot* slot, const struct rewritelab_call* call);
void leave_doomed_stack(struct slot* slot, uintptr_t begin, size_t size);

// signal_actions.c
void start_signals(void);
struct signal_action* program_actions(void);
void lend_actions(void);
void keep_actions(void);
void reset_action(int signal);
void forget_handlers(void);
void show_ignored_signals(int really);
long perform_sigaction(struct slot* slot, const struct rewritelab_call* call);

// signal_masks.c
uint64_t apparent_mask(uint64_t real);
uint64_t adopt_mask(uint64_t apparent);  // gives the real one
void hold_own_signal(int signal);
long perform_sigprocmask(struct slot* slot, const struct rewritelab_call* call);
// For a call that shows, takes or hands on the signals that are blocked and pending.
long perform_with_true_mask(struct slot* slot, const struct rewritelab_call* call);

// signal_delivery.c
__attribute__((noreturn)) void return_from_signal(struct slot* slot);

// vdso.c
void replace_vdso(uintptr_t* stack);
long perform_in_vdso(struct slot* slot, const struct rewritelab_call* call);

// The rest is in hook.S.
void hook_entry(void);
void hook_enter(void);
void hook_signal_entry(void);
// Neither returns. The first goes on to `hook_conclude`, and the second to the program.
void hook_call_plugin(struct slot* slot, struct rewritelab_call* call,
                      long (*on_call)(struct rewritelab_call*));
void hook_finish(struct slot* slot);
long hook_perform(struct slot* slot, const struct rewritelab_call* call);
// The child enters the hook anew with `child` as its frame, or returns too if that is null.
long hook_spawn(struct frame* frame, const struct rewritelab_call* call, struct frame* child);
// Frees the slot, and makes a call that does not return.
__attribute__((noreturn)) void hook_leave(struct slot* slot, const struct rewritelab_call* call,
                                          uintptr_t sp);
// Resumes a suspended `hook_perform` or `hook_switch`, which then returns `value`.
long hook_switch(uintptr_t* suspended, uintptr_t resumed, long value);
void hook_run_on(void* argument, void (*function)(void*), struct slot* slot);

extern const uint8_t hook_text[], hook_text_end[];
// In a trampoline: where the site is replaced, where the hook returns to, and where that is over.
extern const uint8_t hook_template[], hook_template_call[], hook_template_back[],
    hook_template_return[];
extern const uint8_t hook_function_template[], hook_function_template_end[];
// Code whose system calls count as the program's.
extern const uint8_t hook_own_sites[], hook_own_sites_end[], hook_vdso_sites[],
    hook_vdso_sites_end[];

static inline int is_in_runtime(uintptr_t address) {
  return address >= (uintptr_t)hook_text && address < (uintptr_t)hook_text_end;
}
