// The calls that begin and end threads and programs.
//
// A child with a stack of its own, or one that borrows its parent's, cannot return through the
// plugin's frames. It is given a frame of its own instead, and enters the hook just to leave it.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/runtime.h"

enum { SHARES_MEMORY = 0x100, SHARES_HANDLERS = 0x800, SUSPENDS_PARENT = 0x4000 };
#define CLEARS_HANDLERS (UINT64_C(1) << 32)

struct request {
  uint64_t flags;
  uintptr_t sp;  // 0 for the parent's
};

// What the kernel will refuse may come back as anything.
static struct request read_request(const struct rewritelab_call* call) {
  struct {
    uint64_t flags, unused[4], stack, stack_size;
  } wish;
  switch (call->number) {
    case SYSCALL_FORK: return (struct request){0, 0};
    case SYSCALL_VFORK: return (struct request){SHARES_MEMORY | SUSPENDS_PARENT, 0};
    case SYSCALL_CLONE: return (struct request){(uint32_t)call->arguments[0], call->arguments[1]};
    default:
      if (read_program(&wish, call->arguments[0], sizeof wish) != sizeof wish) {
        return (struct request){0, 0};
      }
      return (struct request){wish.flags, wish.stack == 0 ? 0 : wish.stack + wish.stack_size};
  }
}

// Where a child finds the call that made it.
static struct rewritelab_call* call_below(struct frame* frame) {
  return (struct rewritelab_call*)frame - 1;
}

// The child of a fork has one thread, and its parent's lock.
static void settle_in_copy(struct slot* slot) {
  keep_actions();
  process.id = process_id();
  process.threads = 1;
  process.borrowers = 0;
  free_slots(0, slot);
  unlock();
}

void finish_birth(struct slot* slot) {
  struct frame* frame = slot->frame;
  slot->call = *call_below(frame);
  if ((frame->birth & BORN_IN_A_COPY) != 0) settle_in_copy(slot);
  if ((frame->birth & BORN_WITHOUT_HANDLERS) != 0) forget_handlers();
  frame->birth = 0;
  frame->mask = adopt_mask(frame->mask);
  if (fixed.plugin.on_child != NULL) fixed.plugin.on_child(&slot->call);
}

static long fork_plainly(struct slot* slot, const struct rewritelab_call* call,
                         struct request request, uint64_t mask) {
  lock();
  const long result = hook_spawn(slot->frame, call, NULL);
  if (result != 0) {
    unlock();
    return result;
  }
  settle_in_copy(slot);
  if ((request.flags & CLEARS_HANDLERS) != 0) forget_handlers();
  adopt_mask(mask);
  return 0;
}

static long spawn_with_frame(struct slot* slot, const struct rewritelab_call* call,
                             struct request request, uint64_t mask) {
  const int shares = (request.flags & SHARES_MEMORY) != 0;
  const int borrows = shares && (request.flags & SHARES_HANDLERS) == 0;
  lock();
  if (shares) {
    hook_has_threads = 1;
    __atomic_add_fetch(&process.threads, 1, __ATOMIC_RELAXED);
    keep_enough_slots();
    if (borrows) lend_actions();
    unlock();
  }

  struct frame* frame = slot->frame;
  struct frame* child = request.sp != 0 ? frame_below(request.sp) : frame;
  const struct frame parent = *frame;
  if (child == frame ||
      (is_readable((uintptr_t)call_below(child)) && is_readable(request.sp - 1))) {
    memcpy(child, &parent, offsetof(struct frame, registers) + SAVED_SIZE);
    *call_below(child) = *call;
    child->holds_mask = 1;
    child->mask = mask;
    child->birth = BORN | (shares ? 0 : BORN_IN_A_COPY) |
                   ((request.flags & CLEARS_HANDLERS) != 0 ? BORN_WITHOUT_HANDLERS : 0);
  }
  const long result = hook_spawn(frame, call, child);
  memcpy(frame, &parent, offsetof(struct frame, registers) + SAVED_SIZE);

  if (!shares) {
    unlock();
  } else if (is_error(result) || (request.flags & SUSPENDS_PARENT) != 0) {
    if (!is_error(result)) free_slots((int)result, slot);
    if (borrows) __atomic_sub_fetch(&process.borrowers, 1, __ATOMIC_RELAXED);
    __atomic_sub_fetch(&process.threads, 1, __ATOMIC_RELAXED);
  }
  return result;
}

long perform_spawn(struct slot* slot, const struct rewritelab_call* call) {
  const struct request request = read_request(call);
  uint64_t mask = 0;
  if (!hold_signals(slot->frame, &mask)) return REWRITELAB_RESTART;
  const long result = (request.flags & SHARES_MEMORY) != 0 || request.sp != 0
                          ? spawn_with_frame(slot, call, request, apparent_mask(mask))
                          : fork_plainly(slot, call, request, apparent_mask(mask));
  set_signal_mask(mask);
  return result;
}

long perform_exit(struct slot* slot, const struct rewritelab_call* call) {
  uint64_t mask = 0;
  if (!hold_signals(slot->frame, &mask)) return REWRITELAB_RESTART;
  if (process.borrowers == 0 || process_id() == process.id) {
    __atomic_sub_fetch(&process.threads, 1, __ATOMIC_RELAXED);
  }
  hook_leave(slot, call, (uintptr_t)slot->frame);
}

// The next program inherits what this one only seemed to block and to ignore.
static long execute(struct slot* slot, const struct rewritelab_call* call) {
  check_executed_file(call);
  show_ignored_signals(1);
  const long result = perform_with_true_mask(slot, call);
  show_ignored_signals(0);
  return result;
}

// A child of vfork leaves its slot behind, for its parent to free.
long perform_departure(struct slot* slot, const struct rewritelab_call* call) {
  if (process.borrowers != 0) slot->leaver = thread_id();
  const long result =
      call->number == SYSCALL_EXIT_GROUP ? hook_perform(slot, call) : execute(slot, call);
  slot->leaver = 0;
  return result;
}

// A detached thread of musl's unmaps its own stack and then exits, for which it needs a frame.
void leave_doomed_stack(struct slot* slot, uintptr_t begin, size_t size) {
  enum { REFUGES = 1024, REFUGE_SIZE = 16384 };  // room for the frame of a trap
  static uint8_t* refuges;
  static unsigned used;
  uint64_t mask = 0;
  if ((uintptr_t)slot->frame - begin >= size || !hold_signals(slot->frame, &mask)) return;
  if (refuges == NULL) refuges = allocate((size_t)REFUGES * REFUGE_SIZE);
  struct frame* frame = frame_below((uintptr_t)refuges + ((used++ % REFUGES + 1UL) * REFUGE_SIZE));
  *frame = *slot->frame;
  slot->frame = frame;
  set_signal_mask(mask);
}
