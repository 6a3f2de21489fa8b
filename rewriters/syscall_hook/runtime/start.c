// Runs before anything else of the program: starts the plugin, patches the program, and maps and
// patches its loader, as the kernel would have started that one first.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

struct process process;
__attribute__((section(".fixed"))) struct fixed fixed;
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
  protect((fixed.bias + hook_record.plugin_code.begin) & -fixed.page,
          fixed.bias + hook_record.plugin_code.end, PROTECT_READ_EXECUTE);
}

static void protect_fixed(uintptr_t page, int protection) {
  protect((uintptr_t)&fixed & -page, (uintptr_t)(&fixed + 1), protection);
}

static void seal(void) {
  const struct hook_range data = hook_record.plugin_data;
  fixed.is_sealed = 1;
  if (data.begin == data.end) return;
  protect((fixed.bias + data.begin) & -fixed.page, fixed.bias + data.end, PROTECT_READ);
}

static void start_plugin(uintptr_t* stack) {
  static struct hook_services services;  // the plugin takes a copy
  relocate_image(fixed.bias + hook_record.plugin, fixed.bias + hook_record.plugin_relocations.begin,
                 fixed.bias + hook_record.plugin_relocations.end);
  if (GUARDS_BRANCHES) unguard_plugin();
  services.perform = perform;
  services.hook_function = want_function;
  services.read = read_program;
  services.stop = stop;
  services.fail = fail;
  services.options = (const char*)(fixed.bias + hook_record.options);
  services.stack = stack;
  services.attachment = (const void*)(fixed.bias + hook_record.attachment);
  services.bias = fixed.bias;
  services.own_begin = fixed.bias + hook_record.pool;
  services.own_end = fixed.bias + hook_record.plugin_data.end;
  services.frame_of = frame_of;
  services.seal = seal;
  ((plugin_entry*)(fixed.bias + hook_record.plugin_entry))(&services, &fixed.plugin);
  protect_fixed(fixed.page, PROTECT_READ_EXECUTE);
  if (fixed.plugin.on_call == NULL) fail("the plugin has no handler for system calls");
}

// Someone ran the loader as a command, and it has mapped and started the libraries already.
static void hook_loaded_libraries(const struct segment* segments, size_t count, uintptr_t loader) {
  const struct loaded_file* file = first_loaded_file(segments, count, fixed.bias);
  while (file != NULL && (file = file->next) != NULL) {
    const int is_loader = loader >= file->bias && loader < (uintptr_t)file->dynamic;
    hook_loaded_file(file->name, file->bias, is_loader ? REWRITELAB_FROM_LOADER : 0);
  }
  report_unhooked("the start of a program that a loader was told to run", "");
}

// From hook.S. Gives the address to go on at.
uintptr_t hook_start(uintptr_t* stack, uintptr_t loaders_finalizer) {
  const uintptr_t page = *fact(stack, AT_PAGESZ);
  protect_fixed(page, PROTECT_ALL);
  fixed.bias = (uintptr_t)&hook_record - hook_record.address;
  fixed.page = page;
  fixed.stack = (uintptr_t)stack;
  start_plugin(stack);

  process.id = process_id();
  process.threads = 1;
  keep_enough_slots();
  start_signals();
  struct segment* segments = (struct segment*)*fact(stack, AT_PHDR);
  const size_t count = *fact(stack, AT_PHNUM);
  hook_program(segments, count);
  seal_detours();
  const uintptr_t entry = *fact(stack, AT_ENTRY) = fixed.bias + hook_record.entry;
  if (loaders_finalizer != 0) {
    hook_loaded_libraries(segments, count, loaders_finalizer);
    return entry;
  }

  replace_vdso(stack);
  const char* path = restore_headers(segments, count, fixed.bias, hook_record.entry,
                                     hook_record.interpreter_type, fixed.page);
  if (path == NULL) return entry;
  uintptr_t* base = fact(stack, AT_BASE);  // aslr's launcher has mapped the loader, if it ran
  if (*base == 0) *base = map_interpreter(path, fixed.page).bias;
  hook_loaded_file(path, *base, REWRITELAB_FROM_LOADER);
  return *base + ((const struct file_header*)*base)->entry;
}
