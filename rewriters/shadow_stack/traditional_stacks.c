// The traditional shadow stack's slow path, and the coming and going of threads.
//
// A thread's stack has the entries of the frames that it runs on now. All others wait in a table
// that every thread shares, since they may be those of a coroutine. A thread can do without a
// stack, and use the table alone.
// SPDX-License-Identifier: MIT
#include "rewriters/shadow_stack/traditional_state.h"

typedef volatile union thread_stack* stack_pointer;
typedef volatile struct entry* entry_pointer;

#define PART static inline __attribute__((always_inline))

PART entry_pointer entry_at(stack_pointer stack, uintptr_t offset) {
  return (entry_pointer)&stack->entries[offset];
}

// The stubs compute the same.
PART size_t stack_number(void) {
  const uintptr_t pointer = thread_pointer();
  return ((pointer ^ pointer >> COMPACT_COUNT_BITS) >> 12) % STACK_COUNT;
}

PART stack_pointer own_stack(void) {
  stack_pointer first = compact_base()->stacks;
  if (HAS_STACK_REGISTER) {
    stack_pointer stack = (stack_pointer)stack_register();
    return stack == first ? NULL : stack;
  }
  return first[stack_number()].owner == thread_pointer() ? &first[stack_number()] : NULL;
}

PART int take(volatile uintptr_t* word, uintptr_t value) {
  uintptr_t free = 0;
  return *word == 0 &&
         __atomic_compare_exchange_n(word, &free, value, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

PART stack_pointer claim_stack(void) {
  volatile struct hidden* hidden = compact_base();
  if (!HAS_STACK_REGISTER) {
    // The first belongs to the null thread pointer.
    const size_t number = stack_number();
    if (number != 0 && !hidden->is_retired[number]) {
      take(&hidden->stacks[number].owner, thread_pointer());
    }
    return own_stack();
  }
  const uint64_t mask = block_signals();
  const int id = thread_id();
  for (stack_pointer stack = hidden->stacks + 1; stack < hidden->stacks + STACK_COUNT; ++stack) {
    if (!take(&stack->owner, id)) continue;
    stack->self = (uintptr_t)stack;
    stack->base = (uintptr_t)hidden;
    set_stack_register((uintptr_t)stack);
    break;
  }
  set_signal_mask(mask);
  return own_stack();
}

// A place keeps its sp for good, so no lock is needed. Neighbors on a stack are neighbors here.
PART entry_pointer place_in_table(uintptr_t sp, int adds) {
  enum { MOST_PROBES = 256, STEP = 20737779 };
  entry_pointer table = compact_base()->table;
  uintptr_t index = (sp / 16) + ((sp >> 29) * STEP * 5);
  for (int probe = 0; probe < MOST_PROBES; ++probe, index += STEP) {
    entry_pointer place = &table[index % TABLE_SIZE];
    if (adds) take(&place->sp, sp);
    if (place->sp == sp) return place;
    if (place->sp == 0) break;
  }
  if (!adds) return NULL;
  block_signals();
  fail("shadow-stack: there is no room for more frames");
}

PART void put_in_table(uintptr_t sp, uintptr_t address, uint32_t tag) {
  entry_pointer place = place_in_table(sp, 1);
  place->address = address;
  place->tag = tag;
}

// The oldest first, so that the newest prevails.
PART void move_to_table(stack_pointer stack, uintptr_t new_top) {
  for (uintptr_t offset = new_top; offset < stack->top;) {
    entry_pointer entry = entry_at(stack, offset += COMPACT_ENTRY_SIZE);
    put_in_table(entry->sp, entry->address, entry->tag);
  }
  stack->top = new_top;
}

PART void finish(struct saved_registers* registers) {
  *(volatile uintptr_t*)&registers->finished = 1;
}

PART void end_call(struct saved_registers* registers) {
  finish(registers);
  RETURN_WITHOUT_TRACE(registers);
}

PART void push(struct saved_registers* registers, uintptr_t sp, uint32_t tag) {
  stack_pointer stack = own_stack();
  if (stack == NULL) stack = claim_stack();
  if (stack == NULL) {
    put_in_table(sp, *return_slot(registers, sp), tag);
    return;
  }
  if (stack->top + COMPACT_ENTRY_SIZE >= STACK_LIMIT) move_to_table(stack, 0);
  // If this is a repeat, the entry is there already.
  uintptr_t top = stack->top;
  if (entry_at(stack, top)->sp != sp) top += COMPACT_ENTRY_SIZE;
  entry_pointer entry = entry_at(stack, top);
  entry->sp = sp;
  entry->address = *return_slot(registers, sp);
  entry->tag = tag;
  stack->top = top;
}

__attribute__((noreturn)) PART void refuse(const struct saved_registers* registers,
                                           const char* detail) {
  block_signals();
  stop(detail, stub_of(registers) - 1);
}

// Leaves the entry on top, or else the stack empty.
PART entry_pointer unwind_to(stack_pointer stack, uintptr_t sp) {
  uintptr_t offset = stack->top;
  while (offset != 0 && entry_at(stack, offset)->sp != sp) offset -= COMPACT_ENTRY_SIZE;
  move_to_table(stack, offset);
  if (sp >= stack->lent_at) stack->lent_at = 0;
  return offset == 0 ? NULL : entry_at(stack, offset);
}

// Whether the newest entry is that of this function, which is leaving from somewhere else.
PART int has_pivoted(stack_pointer stack, uintptr_t sp, uint32_t tag) {
  entry_pointer newest = entry_at(stack, stack->top);
  return stack->top != 0 && stack->lent_at == 0 && newest->tag == tag && newest->sp != sp;
}

PART void leave(struct saved_registers* registers, uintptr_t sp, uint32_t tag, unsigned operation) {
  const int uses_address = (operation & (COMPACT_CHECKS | COMPACT_RESTORES)) != 0;
  stack_pointer stack = own_stack();
  if (stack != NULL && uses_address && (operation & COMPACT_TIDY) != 0 &&
      has_pivoted(stack, sp, tag)) {
    refuse(registers, "shadow-stack: the stack pointer was changed");
  }
  // A repeat may find the caller's entry on top.
  *request_in(registers) &= ~((uintptr_t)COMPACT_TIDY << COMPACT_TAG_BITS);
  entry_pointer newest = stack == NULL ? NULL : unwind_to(stack, sp);
  entry_pointer entry = newest != NULL ? newest : place_in_table(sp, 0);
  if (entry == NULL || entry->tag == 0 ||
      (entry->tag != tag && (operation & COMPACT_ANY_TAG) == 0)) {
    if (!uses_address) return;
    refuse(registers, "shadow-stack: the function has no live frame at the stack pointer");
  }
  volatile uintptr_t* address = return_slot(registers, sp);
  if ((operation & COMPACT_RESTORES) != 0) *address = entry->address;
  if ((operation & COMPACT_CHECKS) != 0 && *address != entry->address) {
    refuse(registers, "shadow-stack: the return address was changed");
  }
  if ((operation & COMPACT_POPS) == 0) return;
  // In the table first, where a repeat can still find it.
  if (newest != NULL) {
    put_in_table(sp, entry->address, entry->tag);
    stack->top -= COMPACT_ENTRY_SIZE;
    if ((operation & COMPACT_ZEROES) != 0) entry->address = 0;
    entry = place_in_table(sp, 0);
  }
  finish(registers);
  entry->tag = 0;
  if ((operation & COMPACT_ZEROES) != 0) entry->address = 0;
}

RESTARTABLE void compact_slow_path(struct saved_registers* registers) {
  const unsigned operation = *request_in(registers) >> COMPACT_TAG_BITS;
  const uint32_t tag = *request_in(registers) % (1U << COMPACT_TAG_BITS);
  const uintptr_t sp =
      (uintptr_t)registers->extra + ((operation & COMPACT_SPILLED) != 0 ? SPILL_DEPTH : 0);
  if ((operation & (COMPACT_POPS | COMPACT_CHECKS | COMPACT_RESTORES)) == 0) {
    push(registers, sp, tag);
  } else {
    leave(registers, sp, tag, operation);
  }
  end_call(registers);
}

RESTARTABLE int has_own_stack(void) { return own_stack() != NULL; }

RESTARTABLE void empty_own_stack(void) {
  stack_pointer stack = own_stack();
  if (stack != NULL) move_to_table(stack, 0);
}

// Signals must be blocked.
RESTARTABLE void release_own_stack(void) {
  enum { DISCARD = 4, KEPT = 4096 };
  stack_pointer stack = own_stack();
  if (stack == NULL) return;
  move_to_table(stack, 0);
  set_stack_register((uintptr_t)compact_base());
  // A child of vfork has only borrowed it.
  if (HAS_STACK_REGISTER && stack->owner != (uintptr_t)thread_id()) return;
  if (entry_at(stack, KEPT / COMPACT_ENTRY_SIZE * COMPACT_ENTRY_SIZE)->sp != 0) {
    system_call(SYSCALL_MADVISE, (long)stack + KEPT, STACK_LIMIT - KEPT, DISCARD, 0, 0, 0);
  }
  if (stack->lent_at != 0) stack->lent_at = 0;
  __atomic_store_n(&stack->owner, 0, __ATOMIC_RELEASE);
}

// Before longjmp and its like. Some other thread may be the next to run these frames.
RESTARTABLE void compact_switch(struct saved_registers* registers) {
  empty_own_stack();
  end_call(registers);
}

// Before the thread pointer changes.
RESTARTABLE void compact_part(struct saved_registers* registers) {
  const uint64_t mask = block_signals();
  release_own_stack();
  finish(registers);
  set_signal_mask(mask);
  end_call(registers);
}

// Signals stay blocked, or a handler would take another stack.
RESTARTABLE void compact_exit(struct saved_registers* registers) {
  block_signals();
  release_own_stack();
  end_call(registers);
}

// Before a call that may make a thread, which must not find this one's stack.
RESTARTABLE void compact_spawn(struct saved_registers* registers) {
  enum { SHARES_MEMORY = 0x100, SUSPENDS_PARENT = 0x4000, SETS_THREAD_POINTER = 0x80000 };
  enum { FIRST_PAGE = 4096, SMALLEST_REQUEST = 64, POINTER_IN_REQUEST = 7, POINTER_ARGUMENT = 3 };
  uint64_t flags = SHARES_MEMORY | SUSPENDS_PARENT, pointer = 0;
  if (call_number(registers) == SYSCALL_CLONE) {
    flags = argument(registers, 0);
    pointer = argument(registers, POINTER_ARGUMENT);
  } else if (call_number(registers) == SYSCALL_CLONE3) {
    const uint64_t* request = (const uint64_t*)argument(registers, 0);
    // Programs find out whether the kernel has the call by making it with nonsense.
    if ((intptr_t)request < FIRST_PAGE || argument(registers, 1) < SMALLEST_REQUEST) return;
    flags = request[0];
    pointer = request[POINTER_IN_REQUEST];
  }
  if ((flags & SHARES_MEMORY) == 0) return;
  const int has_own_pointer = (flags & SETS_THREAD_POINTER) != 0 && pointer != thread_pointer();
  if ((flags & SUSPENDS_PARENT) != 0) {
    stack_pointer stack = own_stack();
    if (stack == NULL) stack = claim_stack();
    if (stack != NULL) stack->lent_at = (uintptr_t)registers->extra;
  } else if (HAS_STACK_REGISTER) {
    compact_part(registers);
  } else if (!has_own_pointer) {
    const uint64_t mask = block_signals();
    release_own_stack();
    compact_base()->is_retired[stack_number()] = 1;
    if (thread_pointer() == 0) compact_base()->stacks[0].owner = UINTPTR_MAX;
    set_signal_mask(mask);
  }
  end_call(registers);
}
