// Translates between original and moved addresses, in any rewritten module.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

static uintptr_t image_of(const struct module_record* module) {
  return (uintptr_t)module + module->image;
}

static const struct map_entry* map_of(const struct module_record* module) {
  return (const struct map_entry*)((uintptr_t)module + module->map);
}

// A module's map lies above all its code.
static const struct module_record* module_at(uintptr_t address) {
  const void* cursor = NULL;
  for (const struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    if (address >= image_of(module) && address < (uintptr_t)map_of(module)) return module;
  }
  return NULL;
}

uintptr_t offset_in_image(uintptr_t address) { return address - image_of(&this_module); }

static unsigned depth_of(const struct map_entry* entry) {
  return entry->stack_depth & ~DEPTH_RESTARTS;
}

static const struct map_entry* entry_at(const struct module_record* module, uintptr_t address) {
  if (module == NULL) return NULL;
  const struct map_entry* map = map_of(module);
  const uintptr_t offset = address - image_of(module);
  size_t low = 0;
  for (size_t high = module->map_size; low < high;) {
    const size_t middle = (low + high) / 2;
    if (map[middle].address <= offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low == 0 || map[low - 1].kind == MAP_ORIGINAL ? NULL : &map[low - 1];
}

uintptr_t find_restart(uintptr_t address) {
  const struct module_record* module = module_at(address);
  const struct map_entry* entry = entry_at(module, address);
  const int restarts = entry != NULL && (entry->stack_depth & DEPTH_RESTARTS) != 0;
  return restarts ? image_of(module) + entry->address : 0;
}

struct origin find_origin(uintptr_t address) {
  const struct module_record* module = module_at(address);
  const struct map_entry* entry = entry_at(module, address);
  if (entry == NULL) return (struct origin){address, 0, 0};
  const uintptr_t offset = address - image_of(module);
  const uintptr_t into = entry->kind == MAP_COPY ? offset - entry->address : 0;
  return (struct origin){image_of(module) + entry->original + into, depth_of(entry),
                         entry->kind == MAP_INSERTED};
}

// Few handlers change the program counter, so this has no index of its own.
uintptr_t find_moved(uintptr_t original) {
  const struct module_record* module = module_at(original);
  if (module == NULL) return original;
  const uintptr_t offset = original - image_of(module);
  for (size_t i = 0; i + 1 < module->map_size; ++i) {
    const struct map_entry* entry = &map_of(module)[i];
    const uintptr_t size = entry->kind == MAP_COPY       ? entry[1].address - entry->address
                           : entry->kind == MAP_INSERTED ? depth_of(entry) == 0
                                                         : 0;
    if (offset - entry->original < size) return original - entry->original + entry->address;
  }
  return original;
}
