// Keeps and checks the shadow copies, inside a program that the source path has instrumented.
//
// A failed check stops nothing by itself. It is remembered until a sensitive call that the value
// feeds is bound, and guest/bindings.c then refuses that call. Each entry point does its work in a
// function of its own, so that it can wipe the shadow's address from the stack afterward.
// SPDX-License-Identifier: MIT
#include <freestanding_syscall.h>
#include <hiding.h>
#include <stddef.h>

#include "shadow.h"

// `verify` knows the runtime's own system calls by this section.
#pragma clang section text = ".bastion.runtime"

#define ENTRY __attribute__((visibility("hidden")))
#define WORKER __attribute__((noinline)) static
#define INLINE __attribute__((always_inline)) static inline

enum { WIPED_WORDS = 64 };  // more than the deepest frames below an entry point
enum { PAGE = 4096, MOST_NEW_BYTES = 1 << 16, MOST_ELEMENTS = 1024, STATUS_FAILED = 127 };
enum { READ_AND_WRITE = 3, PRIVATE_ANONYMOUS_UNRESERVED = 0x4022, SET_MASK = 2, STDERR = 2 };

struct limit {
  uintptr_t soft, hard;
};

struct vector {
  uintptr_t base, size;
};

struct message {
  uintptr_t name;
  uint32_t name_size;
  const struct vector* vectors;
  uint32_t vector_count;
  uintptr_t control;
  uint32_t control_size, padding;
  uint32_t flags, more_padding[3];
};

// ---- Hiding.

INLINE struct shadow* find_shadow(void) {
  if (HIDES_IN_REGISTER) return hidden_pointer();
  volatile struct limit limit = {0, 0};
  long_system_call(SYSCALL_PRLIMIT64, 0, SHADOW_LIMIT, 0, (long)&limit, 0, 0);
  return (struct shadow*)limit.soft;
}

WORKER void wipe(void) {
  volatile uintptr_t below[WIPED_WORDS];
#pragma clang loop unroll(full)
  for (int i = 0; i < WIPED_WORDS; i++) below[i] = 0;
  clear_scratch_registers();
}

#define SAY(text) system_call(SYSCALL_WRITE, STDERR, (long)(text), sizeof(text) - 1)

// A kernel with 39 bits of address refuses the first wishes.
WORKER void make_shadow(void) {
  enum { RANDOM_BYTES = 7 };  // an odd size, which no program asks for
  struct shadow* shadow = NULL;
  for (int bits = 46; bits > 30 && shadow == NULL; bits -= 2) {
    volatile uintptr_t random = 0;
    if (system_call(SYSCALL_GETRANDOM, (long)&random, RANDOM_BYTES, 0) != RANDOM_BYTES) break;
    const long wish = (long)((random >> (57 - bits) | 1UL << (bits - 1)) & -(uintptr_t)PAGE);
    const long got = long_system_call(SYSCALL_MMAP, wish, sizeof *shadow, READ_AND_WRITE,
                                      PRIVATE_ANONYMOUS_UNRESERVED, -1, 0);
    if (got == wish) shadow = (struct shadow*)got;
    if (got != wish && got > 0) system_call(SYSCALL_MUNMAP, got, sizeof *shadow, 0);
  }
  volatile struct limit limit = {0, 0};
  long_system_call(SYSCALL_PRLIMIT64, 0, SHADOW_LIMIT, 0, (long)&limit, 0, 0);
  limit.soft = (uintptr_t)shadow;
  if (shadow == NULL ||
      long_system_call(SYSCALL_PRLIMIT64, 0, SHADOW_LIMIT, (long)&limit, 0, 0, 0)) {
    SAY("rewritelab: bastion cannot hide its shadow copies; it needs 128 MiB of addresses, and no "
        "hard limit on file locks\n");
    system_call(SYSCALL_EXIT_GROUP, STATUS_FAILED, 0, 0);
    __builtin_trap();
  }
  shadow->self = shadow;
  if (HIDES_IN_REGISTER) hide_pointer(shadow);
}

WORKER void wipe_after_calls(void) {
  // The hook's frame of a call holds all registers, and its slot the arguments of the last one.
  volatile uintptr_t below[PAGE / sizeof(uintptr_t)];
  clear_scratch_registers();
  long_system_call(SYSCALL_GETPID, 0, 0, 0, 0, 0, 0);
  for (size_t i = 0; i < sizeof below / sizeof *below; i++) below[i] = 0;
}

void __bastion_globals_0(void);

ENTRY __attribute__((constructor(0))) void __bastion_start(void) {
  static int has_started;
  if (has_started) return;
  has_started = 1;
  make_shadow();
  wipe_after_calls();
  __bastion_globals_0();
}

// ---- The lines.

INLINE struct line* line_at(struct shadow* shadow, uintptr_t address, int creates) {
  address &= -(uintptr_t)LINE_SIZE;
  for (uintptr_t slot = address * MIXER >> (64 - SLOT_BITS);; slot++) {
    uint32_t* place = &shadow->slots[slot % (1 << SLOT_BITS)];
    uint32_t number = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    if (number == 0) {
      if (!creates || shadow->line_count > MOST_LINES) return NULL;
      const uint32_t made = __atomic_add_fetch(&shadow->line_count, 1, __ATOMIC_RELAXED);
      if (made == MOST_LINES + 1) SAY("rewritelab: bastion has no room for more shadow copies\n");
      if (made > MOST_LINES) return NULL;
      shadow->lines[made - 1].address = address;
      if (__atomic_compare_exchange_n(place, &number, made, 0, __ATOMIC_ACQ_REL,
                                      __ATOMIC_ACQUIRE)) {
        number = made;
      }
    }
    if (shadow->lines[number - 1].address == address) return &shadow->lines[number - 1];
  }
}

// Null, an error number or the like, which a correct program may pass or be given.
INLINE int is_no_address(uintptr_t address) { return (intptr_t)address < PAGE; }

// One pass over memory, which either records it or checks it.
struct visit {
  struct shadow* shadow;
  const struct check* check;
  uint16_t mark;
  uint16_t only_changes;
};

INLINE void fail(struct shadow* shadow, const struct check* check) {
  for (int bit = 0; bit < CALL_BITS; bit++) {
    if ((check->calls >> bit & 1) != 0 && shadow->failures[bit] == NULL) {
      shadow->failures[bit] = (const char*)(check->marks + check->count);
    }
  }
}

INLINE int allows(const struct check* check, uint16_t mark) {
  for (int i = 0; i < check->count; i++) {
    if (check->marks[i] == mark) return 1;
  }
  return 0;
}

// Reads only bytes that have a copy, since the kernel may be meant to find the rest unmapped.
// Returns false where it has stopped short of the end.
INLINE int check_bytes(const struct visit* visit, uintptr_t address, long size, int is_string) {
  uint16_t allowed = 0;
  for (long done = 0; done < size && done < MOST_NEW_BYTES;) {
    const struct line* line = line_at(visit->shadow, address + done, 0);
    if (line == NULL) return 0;
    for (size_t i = (address + done) % LINE_SIZE; i < LINE_SIZE && done < size; i++, done++) {
      const uint16_t mark = line->marks[i];
      if (mark == 0 && is_string) return 0;
      if (mark == 0) continue;
      const uint8_t value = *(const volatile uint8_t*)(address + done);
      if (value != line->values[i] || (mark != allowed && !allows(visit->check, mark))) {
        fail(visit->shadow, visit->check);
        return 0;
      }
      allowed = mark;
      if (is_string && value == 0) return 1;
    }
  }
  return 1;
}

INLINE void record_bytes(const struct visit* visit, uintptr_t address, long size) {
  for (long done = 0; done < size;) {
    const int creates = !visit->only_changes && visit->mark != 0 && done < MOST_NEW_BYTES;
    struct line* line = line_at(visit->shadow, address + done, creates);
    size_t i = (address + done) % LINE_SIZE;
    if (line == NULL) done += LINE_SIZE - (long)i;
    for (; line != NULL && i < LINE_SIZE && done < size; i++, done++) {
      if (visit->mark == 0) line->marks[i] = 0;
      if (line->marks[i] == 0 && !creates) continue;
      const uint8_t value = *(const volatile uint8_t*)(address + done);
      if (visit->only_changes && value == line->values[i]) continue;
      line->values[i] = value;
      line->marks[i] = visit->mark;
    }
  }
}

// basename ends a string with a zero for each slash that it takes off.
INLINE long zeros_at(struct shadow* shadow, uintptr_t address) {
  for (long count = 1;; count++) {
    const struct line* line = line_at(shadow, address + count, 0);
    const size_t i = (address + count) % LINE_SIZE;
    if (line == NULL || line->marks[i] == 0 || line->values[i] != '/') return count;
    if (((const volatile char*)address)[count] != 0) return count;
  }
}

// Whether what the memory points to may be visited too.
WORKER int visit_run(const struct visit* visit, uintptr_t address, long size, enum shape shape) {
  if (is_no_address(address)) return 0;
  if (visit->check != NULL) return check_bytes(visit, address, size, shape == SHAPE_STRING);
  if (shape != SHAPE_BYTES) {
    long length = 0;
    while (length < size && ((const volatile char*)address)[length] != 0) length++;
    if (shape == SHAPE_TERMINATOR) address += length;
    size = shape == SHAPE_TERMINATOR ? zeros_at(visit->shadow, address) : length + (length < size);
  }
  record_bytes(visit, address, size);
  return 1;
}

INLINE void visit_vectors(const struct visit* visit, const struct vector* vectors, long count) {
  for (long i = 0; i < count && i < MOST_ELEMENTS && !is_no_address((uintptr_t)vectors); i++) {
    visit_run(visit, vectors[i].base, (long)vectors[i].size, SHAPE_BYTES);
  }
}

INLINE void visit_message(const struct visit* visit, const struct message* message,
                          enum shape shape) {
  const uintptr_t vectors = (uintptr_t)message->vectors;
  const long count = message->vector_count;
  if (shape == SHAPE_MESSAGE_NAMES) {
    visit_run(visit, message->name, message->name_size, SHAPE_BYTES);
  } else if (shape == SHAPE_MESSAGE_CONTROLS) {
    visit_run(visit, message->control, message->control_size, SHAPE_BYTES);
  } else if (shape == SHAPE_MESSAGE_VECTORS) {
    visit_run(visit, vectors, count * (long)sizeof(struct vector), SHAPE_BYTES);
  } else {
    visit_vectors(visit, message->vectors, count);
  }
}

// An outer level that has failed its check holds pointers that are not to be followed.
INLINE int has_failed(const struct visit* visit) {
  return visit->check != NULL &&
         visit->shadow->failures[__builtin_ctzl(visit->check->calls)] != NULL;
}

WORKER void visit_shape(uintptr_t address, long size, long how, uint16_t mark,
                        const struct check* check) {
  const struct visit visit = {find_shadow(), check, mark, (how & ONLY_CHANGES) != 0};
  const enum shape shape = (enum shape)(how & ~ONLY_CHANGES);
  if (shape <= SHAPE_TERMINATOR) {
    visit_run(&visit, address, size, shape);
  } else if (is_no_address(address) || has_failed(&visit)) {
    return;
  } else if (shape == SHAPE_POINTERS || shape == SHAPE_STRINGS) {
    for (const uintptr_t* next = (const uintptr_t*)address;; next++) {
      if (shape == SHAPE_STRINGS) visit_run(&visit, *next, size, SHAPE_STRING);
      if (shape == SHAPE_POINTERS && !visit_run(&visit, (uintptr_t)next, 8, SHAPE_BYTES)) break;
      if (*next == 0) break;
    }
  } else if (shape == SHAPE_VECTOR_DATA) {
    visit_vectors(&visit, (const struct vector*)address, size);
  } else {
    for (long i = 0; i < size && i < MOST_ELEMENTS; i++) {
      visit_message(&visit, (const struct message*)address + i, shape);
    }
  }
}

// After the bytes were moved, perhaps onto themselves. Those without a copy are recorded anew.
WORKER void copy_shadow(uintptr_t to, uintptr_t from, long size, uint16_t mark) {
  struct shadow* shadow = find_shadow();
  const struct line* source = NULL;
  struct line* target = NULL;
  uintptr_t source_line = 1, target_line = 1;
  for (long done = 0; done < size; done++) {
    const long at = to > from && to - from < (uintptr_t)size ? size - 1 - done : done;
    const size_t i = (from + at) % LINE_SIZE, j = (to + at) % LINE_SIZE;
    if (to + at - j != target_line) {
      target_line = to + at - j;
      target = line_at(shadow, target_line, at < MOST_NEW_BYTES);
    }
    if (target == NULL) continue;
    if (from + at - i != source_line) {
      source_line = from + at - i;
      source = line_at(shadow, source_line, 0);
    }
    const int is_copied = source != NULL && source->marks[i] != 0;
    target->values[j] = is_copied ? source->values[i] : *(const volatile uint8_t*)(to + at);
    target->marks[j] = is_copied ? source->marks[i] : mark;
  }
}

ENTRY void __bastion_record(uintptr_t address, long size, long how, long mark) {
  visit_shape(address, size, how, (uint16_t)mark, NULL);
  wipe();
}

ENTRY void __bastion_check(uintptr_t address, long size, long shape, const struct check* check) {
  visit_shape(address, size, shape, 0, check);
  wipe();
}

ENTRY void __bastion_copy(uintptr_t to, uintptr_t from, long size, long mark) {
  copy_shadow(to, from, size, (uint16_t)mark);
  wipe();
}

#ifdef HAS_LIBRARY
void* malloc(size_t size);
void free(void* block);
size_t malloc_usable_size(void* block);
void* memcpy(void* to, const void* from, size_t size);

// In place of realloc, which would give the old block away before its shadow was copied.
ENTRY void* __bastion_resize(void* old, size_t size, long mark) {
  const size_t room = old != NULL ? malloc_usable_size(old) : 0;
  if (old != NULL && size <= room && size >= room / 4) return old;
  const size_t kept = size < room ? size : room;
  const size_t roomy = size > room && size < room + room / 2 ? room + room / 2 : size;
  void* block = malloc(roomy);
  if (block == NULL) return NULL;
  if (kept != 0) memcpy(block, old, kept);
  __bastion_record((uintptr_t)block + kept, (long)(roomy - kept), SHAPE_BYTES, mark);
  __bastion_copy((uintptr_t)block, (uintptr_t)old, (long)kept, mark);
  free(old);
  return block;
}
#endif

// ---- Bindings.

enum { NO_CALL = -1 };

WORKER void add_ticket(uint64_t key, long call) {
  struct shadow* shadow = find_shadow();
  if (call != NO_CALL && shadow->failures[call % CALL_BITS] != NULL) {
    shadow->verdict = shadow->failures[call % CALL_BITS];
  }
  __atomic_add_fetch(&shadow->tickets[ticket_of(key)], 1, __ATOMIC_SEQ_CST);
}

WORKER void take_ticket(uint64_t key, const struct check* check) {
  struct shadow* shadow = find_shadow();
  uint32_t* tickets = &shadow->tickets[ticket_of(key)];
  uint32_t count = __atomic_load_n(tickets, __ATOMIC_SEQ_CST);
  while (count != 0 && !__atomic_compare_exchange_n(tickets, &count, count - 1, 0, __ATOMIC_SEQ_CST,
                                                    __ATOMIC_SEQ_CST)) {
  }
  if (count == 0 && check != NULL) fail(shadow, check);
}

ENTRY void __bastion_offer(uint64_t key) {
  add_ticket(key, NO_CALL);
  wipe();
}

ENTRY void __bastion_claim(uint64_t key, const struct check* check) {
  take_ticket(key, check);
  wipe();
}

ENTRY void __bastion_bind(uint64_t key, long call) {
  add_ticket(key, call);
  wipe();
}

ENTRY void __bastion_unbind(uint64_t key) {
  take_ticket(key, NULL);
  wipe();
}

// ---- For accesses that may race.

// The process whose thread has the lock. A forked child takes it over.
static long lock_holder;

ENTRY uint64_t __bastion_lock(void) {
  const uint64_t all = ~0UL;
  uint64_t mask = 0;
  long_system_call(SYSCALL_RT_SIGPROCMASK, SET_MASK, (long)&all, (long)&mask, sizeof mask, 0, 0);
  const long process = system_call(SYSCALL_GETPID, 0, 0, 0);
  while (__atomic_exchange_n(&lock_holder, process, __ATOMIC_ACQUIRE) == process) {
    system_call(SYSCALL_SCHED_YIELD, 0, 0, 0);
  }
  return mask;
}

ENTRY void __bastion_unlock(uint64_t mask) {
  __atomic_store_n(&lock_holder, 0, __ATOMIC_RELEASE);
  long_system_call(SYSCALL_RT_SIGPROCMASK, SET_MASK, (long)&mask, 0, sizeof mask, 0, 0);
}
