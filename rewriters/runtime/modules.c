// Finds the other rewritten modules of the process, each of which has a runtime of its own.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/layout.h"
#include "rewriters/runtime/runtime.h"

// The rewriter fills these in. No code here reads the second, so none takes it to be zero.
struct module_record this_module;
__attribute__((used, section(".rodata.layout"))) const struct layout_record this_layout;

struct module_record* next_module(const void** cursor) {
  const struct loader* loader = (const struct loader*)this_module.loader;
  const struct loaded_file* file = *cursor;
  if (file == NULL) {
    *cursor = &this_module;
    return &this_module;
  }
  if (loader == NULL) return NULL;
  for (file = *cursor == &this_module ? loader->first : file->next; file != NULL;
       file = file->next) {
    for (const uintptr_t* entry = file->dynamic; entry != NULL && entry[0] != 0; entry += 2) {
      struct module_record* module = (struct module_record*)(file->bias + entry[1]);
      if (entry[0] != DYNAMIC_TAG_MODULE || module == &this_module) continue;
      *cursor = file;
      return module;
    }
  }
  return NULL;
}

int is_in_loaded_file(uintptr_t address) {
  const struct loader* loader = (const struct loader*)this_module.loader;
  for (const struct loaded_file* file = loader ? loader->first : NULL; file != NULL;
       file = file->next) {
    if (file->bias != 0 && address >= file->bias && address < (uintptr_t)file->dynamic) return 1;
  }
  return 0;
}

// Where the IFUNC that starts the runtime ends.
uintptr_t finish_starting(void) { return 1; }
