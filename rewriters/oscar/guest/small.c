// Objects that share physical pages.
//
// A cell's objects are handed out once each. A freed one stays in quarantine until all of them are
// freed (§4.1); only then does the alias go, and the memory serve again under a new one. With one
// object to a cell, that is plain Oscar.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { SLAB_SIZE = 65536, MOST_REFRESHED = 4096 };

struct class {
  size_t size, cell_size, pitch;
  unsigned count;  // of objects in a cell
  uintptr_t slab, slab_end;
  struct cell* open[LIFETIMES];  // with objects yet to be handed out
  struct cell *refreshed, *bare;
};

static struct class classes[CLASSES];
static unsigned refreshed_count;

// Small cells keep within a page, so that their aliases take one page of addresses and not two.
static int may_straddle(const struct class* class) { return class->cell_size > settings.page / 4; }

void start_classes(void) {
  for (unsigned number = 0; number < CLASSES; ++number) {
    struct class* class = &classes[number];
    class->size = size_of_class(number);
    // As in §4.2, objects share an alias only if they fit in one page together.
    const unsigned most = class->size < SMALLEST_PAGE ? SMALLEST_PAGE / class->size : 1;
    class->count = settings.share < most ? settings.share : most;
    class->cell_size = class->count * class->size;
    class->pitch =
        round_up(class->cell_size, settings.page) + (may_straddle(class) * settings.page);
  }
}

size_t pitch_of(unsigned class) { return classes[class].pitch; }

int is_full(const struct cell* cell) { return cell->handed_out == classes[cell->kind].count; }

static void push(struct cell** list, struct cell* cell) {
  cell->next = *list;
  *list = cell;
}

static struct cell* pop(struct cell** list) {
  struct cell* cell = *list;
  *list = cell->next;
  return cell;
}

static struct cell* carve(unsigned number) {
  struct class* class = &classes[number];
  if (class->slab_end - class->slab < class->cell_size) {
    const size_t size = may_straddle(class) ? SLAB_SIZE : settings.page;
    while ((class->slab = take_canonical(size)) == 0) make_room();
    class->slab_end = class->slab + size;
  }
  struct cell* cell = bookkeeping(sizeof *cell + (class->count * sizeof *cell->objects));
  cell->canonical = class->slab;
  cell->size = class->cell_size;
  cell->pages =
      round_up((cell->canonical % settings.page) + cell->size, settings.page) / settings.page;
  cell->kind = number;
  class->slab += cell->size;
  return cell;
}

static uintptr_t next_alias(unsigned number) {
  uintptr_t alias = 0;
  while ((alias = take_addresses(number, classes[number].pitch, settings.page)) == 0) make_room();
  return alias;
}

static struct cell* open_cell(unsigned number) {
  struct class* class = &classes[number];
  struct cell* cell = NULL;
  if (class->refreshed != NULL) {
    cell = pop(&class->refreshed);
    --refreshed_count;
  } else {
    cell = class->bare != NULL ? pop(&class->bare) : carve(number);
    cell->alias = next_alias(number);
    while (!map_alias(cell)) make_room();
  }
  cell->handed_out = cell->freed = 0;
  enter_cell(cell);
  return cell;
}

uintptr_t make_small(unsigned class, size_t size, uintptr_t site) {
  const site_number made_at = number_site(site, class);
  struct cell** open = &classes[class].open[settings.predicts ? predict_lifetime(made_at) : 0];
  struct cell* cell = *open != NULL ? *open : open_cell(class);
  const unsigned index = cell->handed_out;
  cell->objects[index] = begin_life(made_at, size);
  ++cell->handed_out;
  *open = is_full(cell) ? NULL : cell;
  return start_of(cell) + (index * classes[class].size);
}

// One call takes the old alias away and makes the next one, with its page tables filled (§3.5.2).
static int refresh(struct cell* cell) {
  if (refreshed_count == MOST_REFRESHED) return 0;
  const long alias = (long)next_alias(cell->kind), length = (long)length_of(cell);
  if (is_error(system_call(SYS_mremap, (long)cell->alias, length, length, MOVE_TO, alias, 0))) {
    return 0;
  }
  cell->alias = alias;
  ++refreshed_count;
  return 1;
}

void retire_small(struct cell* cell) {
  struct class* class = &classes[cell->kind];
  remove_cell(cell);
  if (refresh(cell)) {
    push(&class->refreshed, cell);
  } else {
    unmap_cell(cell);
    push(&class->bare, cell);
  }
}

int drop_refreshed(void) {
  if (refreshed_count == 0) return 0;
  refreshed_count = 0;
  for (struct class* class = classes; class < classes + CLASSES; ++class) {
    while (class->refreshed != NULL) {
      struct cell* cell = pop(&class->refreshed);
      unmap_cell(cell);
      push(&class->bare, cell);
    }
  }
  return 1;
}

void make_room(void) {
  if (!drop_refreshed()) fail_for_limit();
}
