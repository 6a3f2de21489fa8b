// Runs before anything else of the program: starts the plugin, patches the program, and maps and
// patches its loader, as the kernel would have started that one first.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

struct process process;
// The rewriter fills it in.
__attribute__((section(".rodata.record"))) const volatile struct hook_record hook_record;

uintptr_t choose_bias(const struct segment* segments, size_t count, uintptr_t alignment) {
  uintptr_t begin = 0;
  const uintptr_t size = loaded_size(segments, count, alignment, &begin);
  const uintptr_t room = hold_room_for_pool();
  const uintptr_t place = map_memory(0, size);
  release_room_for_pool(room);
  return place - begin;
}

void unguard_plugin(void) {
  protect((process.bias + hook_record.plugin_code.begin) & -process.page,
          process.bias + hook_record.plugin_code.end, PROTECT_READ_EXECUTE);
}

static void start_plugin(uintptr_t* stack) {
  static struct hook_services services;
  const uintptr_t base = process.bias + hook_record.plugin;
  const struct relocation {
    uint64_t offset, type, addend;
  } *relocation = (const void*)(process.bias + hook_record.plugin_relocations.begin),
    *end = (const void*)(process.bias + hook_record.plugin_relocations.end);
  for (; relocation < end; ++relocation) {
    if (relocation->type != 0) *(uintptr_t*)(base + relocation->offset) = base + relocation->addend;
  }
  if (GUARDS_BRANCHES) unguard_plugin();
  services.perform = perform;
  services.hook_function = want_function;
  services.read = read_program;
  services.stop = stop;
  services.fail = fail;
  services.options = (const char*)(process.bias + hook_record.options);
  services.stack = stack;
  ((plugin_entry*)(process.bias + hook_record.plugin_entry))(&services, &process.plugin);
  if (process.plugin.on_call == NULL) fail("the plugin has no handler for system calls");
}

// Someone ran the loader as a command, and it has mapped and started the libraries already.
static void hook_loaded_libraries(const struct segment* segments, size_t count, uintptr_t loader) {
  enum { SEGMENT_DYNAMIC = 2, TAG_DEBUG = 21 };
  for (const struct segment* segment = segments; segment < segments + count; ++segment) {
    if (segment->type != SEGMENT_DYNAMIC) continue;
    for (const uintptr_t* entry = (const uintptr_t*)(process.bias + segment->address);
         entry[0] != 0; entry += 2) {
      if (entry[0] != TAG_DEBUG || entry[1] == 0) continue;
      const struct loaded_file* file = ((const struct loader*)entry[1])->first;
      for (file = file->next; file != NULL; file = file->next) {
        const int is_loader = loader >= file->bias && loader < (uintptr_t)file->dynamic;
        hook_loaded_file(file->name, file->bias, is_loader ? REWRITELAB_FROM_LOADER : 0);
      }
    }
  }
  report_unhooked("the start of a program that a loader was told to run", "");
}

// From hook.S. Gives the address to go on at.
uintptr_t hook_start(uintptr_t* stack, uintptr_t loaders_finalizer) {
  process.bias = (uintptr_t)&hook_record - hook_record.address;
  process.page = *fact(stack, AT_PAGESZ);
  process.stack = (uintptr_t)stack;
  start_plugin(stack);

  process.id = process_id();
  process.threads = 1;
  keep_enough_slots();
  start_calls();
  start_signals();
  struct segment* segments = (struct segment*)*fact(stack, AT_PHDR);
  const size_t count = *fact(stack, AT_PHNUM);
  hook_program(segments, count);
  const uintptr_t entry = *fact(stack, AT_ENTRY) = process.bias + hook_record.entry;
  if (loaders_finalizer != 0) {
    hook_loaded_libraries(segments, count, loaders_finalizer);
    return entry;
  }

  replace_vdso(stack);
  const char* path = restore_headers(segments, count, process.bias, hook_record.entry,
                                     hook_record.interpreter_type, process.page);
  if (path == NULL) return entry;
  uintptr_t* base = fact(stack, AT_BASE);  // aslr's launcher has mapped the loader, if it ran
  if (*base == 0) *base = map_interpreter(path, process.page).bias;
  hook_loaded_file(path, *base, REWRITELAB_FROM_LOADER);
  return *base + ((const struct file_header*)*base)->entry;
}
