// Runs before anything else of the program: maps its loader, as the kernel would have, and lets it
// start once the monitor and the filter are in place.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/monitor/record.h"
#include "rewriters/bastion/monitor/tracing.h"

// The rewriter fills it in.
__attribute__((section(".rodata.record"))) const volatile struct monitor_record monitor_record;

const struct policy* policy;
struct space first_space;

uintptr_t choose_bias(const struct segment* segments, size_t count, uintptr_t alignment) {
  uintptr_t begin = 0;
  const uintptr_t size = loaded_size(segments, count, alignment, &begin);
  const long place = CALL(SYS_mmap, 0, size, PROTECT_NONE, MAP_UNRESERVED_MEMORY, -1);
  if (is_error(place)) give_up("there is no memory for the dynamic loader", "");
  return place - begin;
}

static void add_vdso(uintptr_t* stack) {
  enum { AT_SYSINFO_EHDR = 33 };
  const uintptr_t* place = find_fact(stack, AT_SYSINFO_EHDR);
  if (place == NULL || *place == 0) return;
  const struct file_header* header = (const struct file_header*)*place;
  uintptr_t begin = 0;
  const uintptr_t size = loaded_size((const struct segment*)(*place + header->segments),
                                     header->segment_count, 1, &begin);
  // Foreign code could make any call.
  add_own_code(&first_space, *place, *place + size);
}

// Someone ran the loader as a command, and it has mapped and started the libraries already.
static void add_loaded_libraries(const struct segment* segments, size_t count, uintptr_t bias) {
  enum { ONLY_THREAD = 0x10000 };
  if (CALL(SYS_unshare, ONLY_THREAD) == -EINVAL) {
    give_up("a library has started a thread before the monitor; run the program directly", "");
  }
  const struct loaded_file* file = first_loaded_file(segments, count, bias);
  while (file != NULL && (file = file->next) != NULL) {
    if (file->name[0] != 0) add_loaded_file(file->name, file->bias);
  }
}

// Gives the address to go on at.
static uintptr_t load(uintptr_t* stack, uintptr_t bias, int is_linked) {
  struct segment* segments = (struct segment*)*fact(stack, AT_PHDR);
  const size_t count = *fact(stack, AT_PHNUM);
  const uintptr_t page = *fact(stack, AT_PAGESZ);
  const uintptr_t entry = *fact(stack, AT_ENTRY) = bias + monitor_record.entry;
  if (is_linked) {
    add_loaded_libraries(segments, count, bias);
    return entry;
  }
  const char* path = restore_headers(segments, count, bias, monitor_record.entry,
                                     monitor_record.interpreter_type, page);
  if (path == NULL) return entry;
  uintptr_t* base = fact(stack, AT_BASE);  // aslr's launcher has mapped the loader, if it ran
  if (*base == 0) *base = map_interpreter(path, page).bias;
  add_loaded_file(path, *base);
  return *base + ((const struct file_header*)*base)->entry;
}

// From launcher.S.
uintptr_t launch(uintptr_t* stack, uintptr_t loaders_finalizer) {
  const uintptr_t bias = (uintptr_t)&monitor_record - monitor_record.address;
  relocate_image(bias + monitor_record.image, bias + monitor_record.relocations,
                 bias + monitor_record.relocations_end);
  policy = (const struct policy*)(bias + monitor_record.policy);
  if (CALL(SYS_ptrace, PTRACE_CONT, 0) != -ESRCH) {
    give_up("there is no ptrace here; run it natively, or rewrite it with monitor=inline", "");
  }
  add_module(policy, &first_space, policy->program, bias);
  note_defense_sites(policy->program, (const struct listed_site*)(bias + monitor_record.sites),
                     monitor_record.site_count);
  add_vdso(stack);
  const uintptr_t entry = load(stack, bias, loaders_finalizer != 0);

  const uint64_t mask = block_signals();
  attach_monitor();
  install_filter();
  set_signal_mask(mask);
  // Only the monitor can make this call succeed.
  if (CALL(SYS_dup3, -1, -1, 0, REQUEST_COOKIE, REQUEST_CHECKS) != 0) {
    give_up("the monitor does not answer; it needs Linux 5.3 or later", "");
  }
  return entry;
}
