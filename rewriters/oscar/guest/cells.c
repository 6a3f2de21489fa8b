// The cells that the program has objects in, by their aliases.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { FIRST_BITS = 9 };

static struct cell* first_buckets[1 << FIRST_BITS];
static struct cell** buckets = first_buckets;
static unsigned bits = FIRST_BITS;
static size_t count;

static struct cell** bucket_of(uintptr_t alias) {
  return &buckets[alias * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits)];
}

static void link_cell(struct cell* cell) {
  struct cell** bucket = bucket_of(cell->alias);
  cell->next = *bucket;
  *bucket = cell;
}

static void grow(void) {
  struct cell** old = buckets;
  const size_t size = (size_t)1 << bits;
  buckets = (struct cell**)bookkeeping(4 * size * sizeof *buckets);
  // A fault on another thread may be looking, and must not get past the end of the old table.
  __atomic_store_n(&bits, bits + 2, __ATOMIC_RELEASE);
  for (size_t i = 0; i < size; ++i) {
    for (struct cell *cell = old[i], *next = NULL; cell != NULL; cell = next) {
      next = cell->next;
      link_cell(cell);
    }
  }
}

void enter_cell(struct cell* cell) {
  if (++count >> bits > 1) grow();
  link_cell(cell);
}

void remove_cell(const struct cell* cell) {
  struct cell** link = bucket_of(cell->alias);
  while (*link != cell) link = &(*link)->next;
  *link = cell->next;
  --count;
}

struct cell* find_cell(uintptr_t address) {
  const unsigned kind = kind_at(address);
  const uintptr_t alias = step_at(address, kind < CLASSES ? pitch_of(kind) : settings.page);
  struct cell* cell = *bucket_of(alias);
  while (cell != NULL && cell->alias != alias) cell = cell->next;
  return cell;
}

// That can fail: the kernel joins neighbors, and must then make two mappings of one.
void unmap_cell(const struct cell* cell) {
  while (is_error(system_call(SYS_munmap, (long)cell->alias, (long)length_of(cell), 0, 0, 0, 0))) {
    make_room();
  }
}

size_t cell_count(void) { return count; }

void remap_cells(void) {
  for (size_t i = 0; i >> bits == 0; ++i) {
    for (const struct cell* cell = buckets[i]; cell != NULL; cell = cell->next) {
      if (cell->canonical != 0 && !map_alias(cell)) fail_for_limit();
    }
  }
}
