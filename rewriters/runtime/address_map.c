// Translates between original and moved addresses.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/module.h"
#include "rewriters/runtime/runtime.h"

struct module_record this_module;

static uintptr_t image(void) { return (uintptr_t)&this_module + this_module.image; }

static const struct map_entry* map(void) {
  return (const struct map_entry*)((uintptr_t)&this_module + this_module.map);
}

uintptr_t offset_in_image(uintptr_t address) { return address - image(); }

struct origin find_origin(uintptr_t address) {
  const uintptr_t offset = offset_in_image(address);
  size_t low = 0;
  for (size_t high = this_module.map_size; low < high;) {
    const size_t middle = (low + high) / 2;
    if (map()[middle].address <= offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low == 0 || map()[low - 1].kind == MAP_ORIGINAL) return (struct origin){address, 0};
  const struct map_entry* entry = &map()[low - 1];
  const uintptr_t into = entry->kind == MAP_COPY ? offset - entry->address : 0;
  return (struct origin){image() + entry->original + into, entry->stack_depth};
}

// Few handlers change the program counter, so this has no index of its own.
uintptr_t find_moved(uintptr_t original) {
  const uintptr_t offset = offset_in_image(original);
  for (size_t i = 0; i + 1 < this_module.map_size; ++i) {
    const struct map_entry* entry = &map()[i];
    const uintptr_t size = entry->kind == MAP_COPY       ? entry[1].address - entry->address
                           : entry->kind == MAP_INSERTED ? entry->stack_depth == 0
                                                         : 0;
    if (offset - entry->original < size) return image() + entry->address + offset - entry->original;
  }
  return original;
}
