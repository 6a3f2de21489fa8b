// From a pointer that the program gives back to its object, and the end of that object.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

static size_t step_in(const struct cell* cell) {
  return cell->kind < CLASSES ? size_of_class(cell->kind) : length_of(cell);
}

size_t size_of(struct found found) {
  return found.cell->kind < CLASSES ? found.object->size : found.cell->size;
}

size_t room_of(struct found found) { return step_in(found.cell); }

static struct grave grave_of(struct found found) {
  return (struct grave){found.address, size_of(found), found.object->made_at,
                        found.object->freed_at};
}

struct found live_object(uintptr_t address, const char* error, uintptr_t site) {
  struct cell* cell = find_cell(address);
  if (cell == NULL) {
    stop_if_freed(address, error, site);
    stop_invalid(address, site);
  }
  const size_t offset = address - start_of(cell), index = offset / step_in(cell);
  if (index >= cell->handed_out) stop_invalid(address, site);
  const struct found found = {cell, &cell->objects[index], address - (offset % step_in(cell))};
  if (found.object->freed_at != 0) stop_at(error, grave_of(found), site);
  if (found.address != address) stop_at("invalid free, in the middle", grave_of(found), site);
  return found;
}

void note_end(struct found found, uintptr_t site) {
  found.object->freed_at = number_site(site, KIND_FOREIGN);
  end_life(found.object);
  remember(grave_of(found));
}

void free_object(struct found found, uintptr_t site) {
  struct cell* cell = found.cell;
  note_end(found, site);
  if (cell->kind >= CLASSES) {
    retire_single(cell);
  } else if (++cell->freed == cell->handed_out && is_full(cell)) {
    retire_small(cell);
  }
}
