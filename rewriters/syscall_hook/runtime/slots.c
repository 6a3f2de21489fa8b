// The stacks that plugins run on. A call claims any free one, so the hook needs no thread-local
// storage, and asks little of the program's stack, which in Go is small.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/runtime.h"

// A signal needs a second slot while it finishes a call, and so may a plugin that calls the
// program.
enum { STACK_SIZE = 256 << 10, SPARE_SLOTS = 2 };

// By a hash of the stack pointer: the slot that was free last time. They form a ring.
struct slot* hook_hints[SLOT_HINTS];
uint8_t hook_has_threads;

static struct slot* first;
static int count;

static struct slot* next_of(const struct slot* slot) {
  return __atomic_load_n(&slot->next, __ATOMIC_ACQUIRE);
}

void keep_enough_slots(void) {
  for (; count < __atomic_load_n(&process.threads, __ATOMIC_RELAXED) + SPARE_SLOTS; ++count) {
    const uintptr_t guard = (uintptr_t)allocate(fixed.page + STACK_SIZE);
    protect(guard, guard + fixed.page, PROTECT_NONE);
    struct slot* slot = (struct slot*)(guard + fixed.page + STACK_SIZE) - 1;
    if (first == NULL) {
      first = slot->next = slot;
      for (int i = 0; i < SLOT_HINTS; ++i) hook_hints[i] = slot;
    }
    slot->next = first->next;
    __atomic_store_n(&first->next, slot, __ATOMIC_RELEASE);
  }
}

struct slot* slot_holding(uintptr_t sp) {
  struct slot* slot = first;
  do {
    if ((uintptr_t)slot - sp < STACK_SIZE) return slot;
  } while ((slot = next_of(slot)) != first);
  return NULL;
}

void run_on_slot(void (*function)(void*), void* argument) {
  struct slot* slot = first;
  while (__atomic_exchange_n(&slot->is_claimed, 1, __ATOMIC_ACQUIRE) != 0) slot = next_of(slot);
  hook_run_on(argument, function, slot);
  __atomic_store_n(&slot->is_claimed, 0, __ATOMIC_RELEASE);
}

void free_slots(int leaver, const struct slot* kept) {
  struct slot* slot = first;
  do {
    if (slot == kept || (leaver != 0 && slot->leaver != leaver)) continue;
    slot->leaver = 0;
    slot->waiter = 0;
    __atomic_store_n(&slot->is_claimed, 0, __ATOMIC_RELEASE);
  } while ((slot = next_of(slot)) != first);
}
