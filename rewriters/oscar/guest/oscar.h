// What the parts of Oscar's runtime share. It is a plugin of the system-call hook.
//
// Small objects lie packed in *canonical* shared memory, which the program never touches. It gets
// an *alias* of the pages around one *cell*, which holds one object, or several under Oscar++. All
// bookkeeping lies elsewhere, so no write through an alias can change it.
// SPDX-License-Identifier: MIT
#pragma once

#include <sys/syscall.h>

#include "rewriters/runtime/line.h"
#include "rewriters/syscall_hook/support/support.h"

enum { CLASSES = 36, LARGEST_SMALL = 16384, LEAST_ALIGNMENT = 16, LIFETIMES = 3 };
enum { SMALLEST_PAGE = 4096 };
// What a stretch of addresses is used for: the aliases of one size class, or one of these.
enum { KIND_LARGE = CLASSES, KIND_POOLED, KIND_CANONICAL, KIND_FOREIGN };
enum { MOVE_TO = 3, NO_MEMORY = -12 };

struct settings {
  size_t page;
  unsigned share;
  int predicts, has_aliases;
};
extern struct settings settings;
// Held by whoever changes any of the state below.
extern int heap_lock;
// Takes it.
void enter_heap(void);

static inline uintptr_t round_up(uintptr_t value, size_t unit) {
  return (value + unit - 1) & -unit;
}

// Steps of 16 bytes up to 128, and then four to each doubling.
static inline unsigned class_of(size_t size) {
  if (size <= 128) return size == 0 ? 0 : (size - 1) / 16;
  const unsigned bits = 63 - __builtin_clzl(size - 1);
  return 8 + ((bits - 7) * 4) + ((size - 1) >> (bits - 2) & 3);
}
static inline size_t size_of_class(unsigned class) {
  return class < 8 ? 16UL * (class + 1) : (5UL + (class % 4)) << (3 + (class / 4));
}

typedef uint16_t site_number;  // of a call in the program; never 0

struct object {
  uint16_t size;                  // if it is small
  site_number made_at, freed_at;  // the second is 0 while it lives
  uint16_t birth;
};

struct cell {
  struct cell* next;
  uintptr_t alias;      // its first page
  uintptr_t canonical;  // 0 for a large object, whose pages are its own
  size_t size;          // of all its objects together
  uint32_t pages;
  uint8_t kind, handed_out, freed;
  struct object objects[];
};

static inline size_t length_of(const struct cell* cell) { return cell->pages * settings.page; }
static inline uintptr_t start_of(const struct cell* cell) {
  return cell->alias + (cell->canonical & (settings.page - 1));
}

// ---- addresses.c: the high-water mark.

void start_addresses(void);
// Addresses that were never used before. 0 if the kernel has no room for them.
uintptr_t take_addresses(unsigned kind, size_t size, size_t alignment);
// KIND_FOREIGN for an address that is not ours.
unsigned kind_at(uintptr_t address);
// Of addresses that were taken in steps of `pitch`: where the step with this one begins.
uintptr_t step_at(uintptr_t address, size_t pitch);
int is_below_mark(uintptr_t address);
// For an address of some kind: whether it lies behind what that kind takes next.
int was_taken(uintptr_t address);
// Zeroed, and never given back.
void* bookkeeping(size_t size);

// ---- canonical.c: the shared memory, and the ways to map it a second time.

void start_canonical(void);
// `size` is in whole pages. Both give 0 if the kernel refuses.
uintptr_t take_canonical(size_t size);
uintptr_t add_pool(size_t size);
int is_in_pool(uintptr_t address, size_t size);
int map_alias(const struct cell* cell);
// Where aliases need a descriptor: answers a call that would take it away.
int guards_descriptor(struct rewritelab_call* call, long* result);
// Whether a child that asks to share its parent's memory gets a copy, as under qemu-user.
int vfork_copies(void);
// Around a fork: the copy is made before it, and then each process keeps one of the two.
int copy_canonical(void);
void discard_copy(void);
void adopt_copy(void);

// ---- cells.c: the aliases that are in use.

void enter_cell(struct cell* cell);
void remove_cell(const struct cell* cell);
// The one whose object may begin at this address, or null.
struct cell* find_cell(uintptr_t address);
void unmap_cell(const struct cell* cell);
void remap_cells(void);
size_t cell_count(void);

// ---- small.c and large.c: objects.

void start_classes(void);
size_t pitch_of(unsigned class);
uintptr_t make_small(unsigned class, size_t size, uintptr_t site);
// When its last object has been freed.
void retire_small(struct cell* cell);
int is_full(const struct cell* cell);
// Gives up the aliases that were made in advance, and says whether there were any.
int drop_refreshed(void);
// After the kernel has refused a mapping: returns only if it is worth asking again.
void make_room(void);

int can_have(size_t size);
// These give 0 if there is no memory.
uintptr_t make_large(size_t size, size_t alignment, uintptr_t site);
uintptr_t move_large(struct cell* cell, size_t size, uintptr_t site);
uintptr_t make_pooled(uintptr_t canonical, size_t size, uintptr_t site);
void retire_single(struct cell* cell);

// ---- objects.c: from a pointer to its object.

struct found {
  struct cell* cell;
  struct object* object;
  uintptr_t address;
};
// Stops the program, with this name for its error, if the object has been freed.
struct found live_object(uintptr_t address, const char* error, uintptr_t site);
size_t size_of(struct found found);
size_t room_of(struct found found);
void note_end(struct found found, uintptr_t site);
void free_object(struct found found, uintptr_t site);

// ---- lifetimes.c: call sites, and how long their objects live.

site_number number_site(uintptr_t address, unsigned kind);
uintptr_t address_of_site(site_number site);
unsigned predict_lifetime(site_number site);
struct object begin_life(site_number site, size_t size);
void end_life(const struct object* object);

// ---- errors.c: what a stop says.

struct grave {
  uintptr_t address;
  size_t size;
  site_number made_at, freed_at;
};
void remember(struct grave grave);
// Returns unless the address lies in a freed object. `site` may be 0.
void stop_if_freed(uintptr_t address, const char* error, uintptr_t site);
__attribute__((noreturn)) void stop_at(const char* error, struct grave grave, uintptr_t site);
__attribute__((noreturn)) void stop_invalid(uintptr_t address, uintptr_t site);

// ---- process.c: what the kernel says of this process.

uint64_t parse_number(const char** text, unsigned base);
int is_mapped(uintptr_t address);
void add_decimal(struct line* line, uint64_t value);
// As a file's name and an offset.
void add_place(struct line* line, uintptr_t address);
// For when the kernel has refused a mapping.
int is_out_of_mappings(void);
void fail_if_out_of_mappings(void);
__attribute__((noreturn)) void fail_for_limit(void);
__attribute__((noreturn)) void fail_with(struct line* line);

// ---- allocator.c, forking.c and pools.c: the ways in.

void replace_allocator(void);
int has_allocator(void);
// Each is true if the call was its to answer.
int answers_fork(struct rewritelab_call* call, long* result);
int answers_pool_request(const struct rewritelab_call* call, long* result);
