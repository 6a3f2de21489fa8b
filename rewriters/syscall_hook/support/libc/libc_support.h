// What the sources around a plugin with a C library share.
//
// The plugin has a musl of its own, which must treat the program's threads as its own although it
// did not start them. That takes musl's private headers, which come with the pinned compiler.
// SPDX-License-Identifier: MIT
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdbool.h>
#include <unistd.h>  // before musl makes a macro of syscall

#include "plugin_libc.h"
#include "rewriters/syscall_hook/support/support.h"

#define hidden __attribute__((visibility("hidden")))
#include "pthread_impl.h"
// After it, since that names the structure of a thread.
#include "lock.h"

// One stay in the plugin. Stays nest when the plugin calls out and the program comes back in.
struct visit {
  uintptr_t program_pointer;
  struct rewritelab_call* call;  // null unless it is for a call
  long first_argument;           // as the program gave it
  void* vectors;                 // the program's, in a callback
  bool holds_signals;            // in a replaced function, which then has the program's `mask`
  uint64_t mask;
};

// One thread of the program. Its musl thread and thread-local variables follow it in memory.
struct thread {
  _Atomic uintptr_t key;  // the program's thread pointer if no other thread has the same, else 0
  uintptr_t plugin_pointer;
  struct visit* visit;  // valid only while the plugin runs
  uintptr_t program_pointer;
  bool leaving;
  int id, process;
  struct thread *lender, *next;  // the first is the parent of a vfork child
  pthread_t musl;
};

#pragma GCC visibility push(hidden)

// ---- entry.c

// The plugin's own functions. An adapter may change them from rewritelab_on_start.
extern struct hook_callbacks rewritelab_callbacks;
long rewritelab_switch_and_perform(struct thread* thread, struct rewritelab_call* call);

// ---- threads.c

// Null on a thread that the plugin started. Compilers move the reading of the thread pointer
// about, so a function that switches to the plugin's must not use this afterward.
extern _Thread_local struct thread* rewritelab_thread;
void rewritelab_start_threads(void);
// These two switch to the plugin's thread pointer. The second is for a new thread.
struct thread* rewritelab_enter(struct visit* visit);
struct thread* rewritelab_enter_anew(struct visit* visit, struct thread* lender);
// Switches back to the plugin's after a call that may have changed the program's.
void rewritelab_resume(struct thread* thread, struct visit* visit);
void rewritelab_set_leaving(struct thread* thread, bool leaving);
void rewritelab_forget_borrowers(const struct thread* lender);
// In a copy of the memory, which has only this thread.
void rewritelab_forget_others(struct thread* thread);
extern volatile int rewritelab_threads_lock[1];

// ---- processes.c

void rewritelab_start_process(void);
// Performs any call, with what the C library needs around those that copy or end the process.
long rewritelab_perform_with_care(struct thread* thread, struct rewritelab_call* call);
struct thread* rewritelab_enter_child(struct visit* visit, const struct rewritelab_call* clone);

// ---- streams.c

void rewritelab_flush(unsigned first_descriptor, unsigned last_descriptor);
void rewritelab_hold_streams(void);
void rewritelab_release_streams(void);
// In a copy of the memory, before they are released: the thread's ID was `old_id`.
void rewritelab_inherit_streams(int old_id, int new_id);

// ---- heap.c

// Locks the heap if `step` is negative, and else unlocks it. musl's own fork calls it too.
void __malloc_atfork(int step);

// ---- functions.c

// Given a function of the program, in a form that the plugin can call, gives its replacement.
typedef void* replacement_for(void* original, void* context);
void rewritelab_replace(const char* library, const char* name, replacement_for* choose,
                        void* context);

#pragma GCC visibility pop
