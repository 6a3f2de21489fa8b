// Gives the program a copy of the vDSO whose symbols lead to system calls, which are then hooked as
// any others. The kernel's own may be sealed against change.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

enum { AT_SYSINFO_EHDR = 33, MOST_FUNCTIONS = 8 };

struct vdso_function {
  uint16_t offset, number;  // the first from `hook_template`
  char name[16];
};
extern const struct vdso_function hook_vdso_functions[];

typedef long real_function(long, long, long);
static real_function* real_functions[MOST_FUNCTIONS];

static int is_named(const char* text, const char* name) {
  const char* bare = after_prefix(text, "__vdso_");
  if (bare == NULL) bare = after_prefix(text, "__kernel_");
  const char* rest = after_prefix(bare != NULL ? bare : text, name);
  return rest != NULL && *rest == 0;
}

// A function that the hook has no stand-in for is hidden, and libraries then make its system call.
static void redirect(struct symbol* symbol, const char* name, uintptr_t real, uintptr_t copy) {
  for (int i = 0; hook_vdso_functions[i].offset != 0; ++i) {
    if (!is_named(name, hook_vdso_functions[i].name)) continue;
    real_functions[i] = (real_function*)(real + symbol->address);
    symbol->address = (uintptr_t)hook_template + hook_vdso_functions[i].offset - copy;
    return;
  }
  *symbol = (struct symbol){.name = symbol->name};
}

void replace_vdso(uintptr_t* stack) {
  uintptr_t* place = find_fact(stack, AT_SYSINFO_EHDR);
  if (place == NULL || *place == 0) return;
  const struct file_header* header = (const struct file_header*)*place;
  struct file copy = {.size = header->sections + (header->section_count * sizeof(struct section))};
  copy.bytes = memcpy(allocate(copy.size), header, copy.size);
  size_t count = 0;
  const struct segment* segment = file_segments(&copy, &count);
  while (segment->type != SEGMENT_LOADED) ++segment;
  const struct section* table = find_section(&copy, SECTION_DYNAMIC_SYMBOLS);
  struct symbol* symbols = (struct symbol*)section_entries(&copy, table, sizeof *symbols, &count);
  for (size_t i = 0; i < count; ++i) {
    if ((symbols[i].information & 15) != SYMBOL_FUNCTION) continue;
    redirect(&symbols[i], section_text(&copy, table, symbols[i].name), *place - segment->address,
             (uintptr_t)copy.bytes - segment->address);
  }
  *place = (uintptr_t)copy.bytes;
  if (count == 0) place[-1] = AT_IGNORE;
}

long perform_in_vdso(struct slot* slot, const struct rewritelab_call* call) {
  for (int i = 0; hook_vdso_functions[i].offset != 0; ++i) {
    const struct vdso_function* function = &hook_vdso_functions[i];
    if (function->number != call->number || real_functions[i] == NULL) continue;
    const long result =
        real_functions[i](call->arguments[0], call->arguments[1], call->arguments[2]);
    return is_named(function->name, "time") ? result : (int)result;
  }
  return hook_perform(slot, call);
}
