// Replaces the program's functions with those of a plugin that has a C library.
//
// Each hook has two gates: one into the plugin for the replacement, one out of it for the original.
// A gate keeps all that it knows in its own frame, with a copy of the stack arguments, so a longjmp
// out of the original leaves nothing behind. The runtime does not hold signals back here, and a
// handler must not meet the plugin's thread pointer, so the gates block them.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/support/libc/libc_support.h"
//
#include <string.h>

enum { INWARD, OUTWARD, MOST_FUNCTIONS = GATES / 2, SMALLEST_PAGE = 4096 };

static struct hook {
  void* targets[2];
  replacement_for* choose;
  void* context;
} hooks[MOST_FUNCTIONS];

struct notes {
  struct visit own, *left;
  struct thread* thread;
};
_Static_assert(sizeof(struct notes) <= sizeof((struct gate_frame*)NULL)->notes, "");

// The runtime needs its own two at all times.
static void hold_signals(struct visit* visit) {
  const uint64_t held = ~(1UL << (SIGILL - 1) | 1UL << (SIGSEGV - 1));
  __syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held, &visit->mask, sizeof held);
}

static void leave(const struct visit* visit) {
  set_thread_pointer(visit->program_pointer);
  if (visit->holds_signals) {
    __syscall(SYS_rt_sigprocmask, SIG_SETMASK, &visit->mask, 0, sizeof visit->mask);
  }
}

// The stack may end before as many bytes as there is room for.
static void copy_stack_arguments(struct gate_frame* frame) {
  if (frame->stacked % SMALLEST_PAGE - 1 < SMALLEST_PAGE - sizeof frame->copied) {
    memcpy(frame->copied, (const void*)frame->stacked, sizeof frame->copied);
  } else {
    rewritelab_read(frame->copied, frame->stacked, sizeof frame->copied);
  }
}

__attribute__((noinline)) static void go_out(struct notes* notes) {
  notes->thread = rewritelab_thread;
  if (notes->thread == NULL) {
    rewritelab_fail("a thread that the plugin started cannot call a function of the program");
  }
  notes->left = notes->thread->visit;
  leave(notes->left);
}

long rewritelab_open_gate(void* opened, void* unused, void* vectors) {
  struct gate_frame* frame = opened;
  struct notes* notes = (struct notes*)frame->notes;
  if (frame->number % 2 == INWARD) {
    notes->own = (struct visit){.holds_signals = true};
    hold_signals(&notes->own);
    rewritelab_enter(&notes->own);
  } else {
    go_out(notes);
  }
  copy_stack_arguments(frame);
  return (long)hooks[frame->number / 2].targets[frame->number % 2];
}

long rewritelab_close_gate(void* closed, void* unused, void* vectors) {
  struct gate_frame* frame = closed;
  struct notes* notes = (struct notes*)frame->notes;
  if (frame->number % 2 == INWARD) {
    leave(&notes->own);
  } else {
    if (notes->left->holds_signals) hold_signals(notes->left);
    rewritelab_enter(notes->left);  // a coroutine may come back on another thread
  }
  return 0;
}

static long serve_found(void* original, void* context, void* vectors) {
  struct hook* hook = context;
  const char (*gates)[GATE_SIZE] = &rewritelab_gates[2 * (hook - hooks)];
  struct visit visit = {0};
  rewritelab_enter(&visit);
  hook->targets[OUTWARD] = original;
  void* replacement = hook->choose((void*)gates[OUTWARD], hook->context);
  hook->targets[INWARD] = replacement;
  set_thread_pointer(visit.program_pointer);
  return (long)(replacement == NULL || replacement == gates[OUTWARD] ? original : gates[INWARD]);
}

static void* found(void* original, void* context) {
  return (void*)rewritelab_saving_vectors(original, context, serve_found);
}

void rewritelab_replace(const char* library, const char* name, replacement_for* choose,
                        void* context) {
  static size_t count;
  if (count == MOST_FUNCTIONS) rewritelab_fail("a plugin can hook at most 256 functions");
  hooks[count] = (struct hook){.choose = choose, .context = context};
  // The runtime keeps the names, which may be on the caller's stack.
  rewritelab_services.hook_function(library == NULL ? NULL : strdup(library), strdup(name), found,
                                    &hooks[count++]);
}

struct request {
  void* replacement;
  void** original;
};

static void* as_requested(void* original, void* context) {
  const struct request* request = context;
  if (request->original != NULL) *request->original = original;
  return request->replacement;
}

void rewritelab_hook_function(const char* library, const char* name, void* replacement,
                              void** original) {
  struct request* request = malloc(sizeof *request);
  if (request == NULL) rewritelab_fail("there is no memory to hook a function");
  *request = (struct request){replacement, original};
  rewritelab_replace(library, name, as_requested, request);
}
