// Objects that have a mapping to themselves: large ones, which need no alias since nothing shares
// their pages (§3.5.3), and those of a program's own allocator.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { PRIVATE_ANONYMOUS = 0x22, DOUBTFUL_SIZE = 64 << 20 };
#define LARGEST ((size_t)UINT32_MAX << 12)

static struct cell* spare;

static long map_private(uintptr_t address, size_t size) {
  return system_call(SYS_mmap, (long)address, (long)size, PROTECT_READ_WRITE,
                     PRIVATE_ANONYMOUS | (address != 0 ? MAP_AT_ADDRESS : 0), -1, 0);
}

// A wish that the kernel would refuse anyway must not use addresses up.
int can_have(size_t size) {
  if (size < DOUBTFUL_SIZE) return 1;
  if (size > LARGEST) return 0;
  long trial = 0;
  while (is_error(trial = map_private(0, size)) && is_out_of_mappings()) make_room();
  if (!is_error(trial)) system_call(SYS_munmap, trial, (long)size, 0, 0, 0, 0);
  return !is_error(trial);
}

static uintptr_t begin(struct cell wanted, uintptr_t site) {
  struct cell* cell = spare != NULL ? spare : bookkeeping(sizeof *cell + sizeof *cell->objects);
  spare = cell->next;
  *cell = wanted;
  cell->handed_out = 1;
  cell->objects[0] = begin_life(number_site(site, cell->kind), 0);
  enter_cell(cell);
  return start_of(cell);
}

static void end(struct cell* cell) {
  remove_cell(cell);
  cell->next = spare;
  spare = cell;
}

static struct cell planned(unsigned kind, size_t size, size_t room, size_t alignment) {
  const size_t length = round_up(room + (room == 0), settings.page);
  const uintptr_t alias = take_addresses(kind, length, alignment);
  return (struct cell){.alias = alias, .size = size, .pages = length / settings.page, .kind = kind};
}

uintptr_t make_large(size_t size, size_t alignment, uintptr_t site) {
  if (!can_have(size) || !can_have(alignment)) return 0;
  do {
    const struct cell cell =
        planned(KIND_LARGE, size, size, alignment > settings.page ? alignment : settings.page);
    if (cell.alias != 0 && !is_error(map_private(cell.alias, length_of(&cell)))) {
      return begin(cell, site);
    }
  } while (drop_refreshed());
  fail_if_out_of_mappings();
  return 0;
}

// With room to grow, or a buffer that grows in small steps would take new addresses at each.
uintptr_t move_large(struct cell* cell, size_t size, uintptr_t site) {
  if (!can_have(size)) return 0;
  const struct cell moved = planned(KIND_LARGE, size, size + (size / 8), settings.page);
  if (moved.alias == 0 ||
      is_error(system_call(SYS_mremap, (long)cell->alias, (long)length_of(cell),
                           (long)length_of(&moved), MOVE_TO, (long)moved.alias, 0))) {
    return 0;
  }
  note_end((struct found){cell, cell->objects, cell->alias}, site);
  end(cell);
  return begin(moved, site);
}

uintptr_t make_pooled(uintptr_t canonical, size_t size, uintptr_t site) {
  for (;; make_room()) {
    struct cell cell =
        planned(KIND_POOLED, size, (canonical % settings.page) + size, settings.page);
    cell.canonical = canonical;
    if (cell.alias != 0 && map_alias(&cell)) return begin(cell, site);
  }
}

void retire_single(struct cell* cell) {
  unmap_cell(cell);
  end(cell);
}
