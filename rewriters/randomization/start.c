// Sets up a module before any of its code runs. The first also makes the hidden state.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

// The upper end of a window, whose lower end is free under every kernel and qemu-user.
#define WIDE_WINDOW (UINT64_C(1) << 46)
#define NARROW_WINDOW (UINT64_C(160) << 30)
#define WINDOW_START (UINT64_C(32) << 30)

uintptr_t map_hidden(size_t size, int flags) {
  enum { WIDE_TRIES = 4, TRIES = 64, RANDOM_BYTES = 7 };
  for (int attempt = 0; attempt < TRIES; ++attempt) {
    uint64_t random = 0;
    fill_randomly(&random, RANDOM_BYTES);
    const uint64_t window = (attempt < WIDE_TRIES ? WIDE_WINDOW : NARROW_WINDOW) - WINDOW_START;
    const long wanted = (long)(WINDOW_START + (random % window / 65536 * 65536));
    const long mapped =
        system_call(SYSCALL_MMAP, wanted, (long)size, PROTECT_READ_WRITE, flags, -1, 0);
    if (mapped == wanted) return mapped;
    if (!is_error(mapped)) system_call(SYSCALL_MUNMAP, mapped, (long)size, 0, 0, 0, 0);
  }
  fail("cannot reserve addresses for the defense; raise ulimit -v");
}

uintptr_t find_page_size(uintptr_t aligned) {
  uintptr_t size = 4096;
  while (size < 65536 && system_call(SYSCALL_MADVISE, (long)(aligned + size), 0, 0, 0, 0, 0) != 0) {
    size *= 2;
  }
  return size;
}

// Every module has the same runtime, so the others' copies of the function lie as ours does.
static uintptr_t ask_other_modules(void) {
  const void* cursor = NULL;
  for (const struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    if (!module->started) continue;
    const uintptr_t function =
        (uintptr_t)hidden_address + (uintptr_t)module - (uintptr_t)&this_module;
    return ((uintptr_t (*)(void))function)();
  }
  return 0;
}

static uintptr_t make_hidden_state(void) {
  const int has_mirror = (this_layout.flags & LAYOUT_HIDES_MIRROR) != 0;
  const int is_live = (this_layout.flags & LAYOUT_LIVE) != 0;
  const size_t size =
      is_live ? HIDDEN_BELOW + (has_mirror ? MIRROR_SIZE : 0) : offsetof(struct process, hints);
  struct process* process = (struct process*)map_hidden(size, MAP_UNRESERVED_MEMORY);
  process->flags = this_layout.flags;
  process->period_ms = this_layout.period_ms;
  process->page_size = find_page_size((uintptr_t)process);
  fill_randomly(process->key, sizeof process->key - 1);  // an odd size, which no program asks for
  if (is_live) {
    process->relatives = (struct relatives*)map_hidden(sizeof(struct relatives), MAP_SHARED_MEMORY);
    if ((process->flags & LAYOUT_ON_TIMER) != 0) {
      process->masks = (struct stand_in_mask*)map_hidden(MOST_THREADS * sizeof *process->masks,
                                                         MAP_UNRESERVED_MEMORY);
    }
    start_threads(process);
    start_live_signals(process);
  }
  const uintptr_t hidden = (uintptr_t)process + HIDDEN_BELOW;
  if (has_mirror) use_mirror(hidden);
  return hidden;
}

static void keep_hidden_address(uintptr_t hidden, uintptr_t page_size) {
  const uintptr_t code = (uintptr_t)hidden_address, page = code & -page_size;
  protect(page, page + page_size, PROTECT_ALL);
  set_hidden_address((uint8_t*)code, hidden);
  flush_code(code, code + UNIT_ALIGNMENT);
  protect(page, page + page_size, PROTECT_READ_EXECUTE);
}

__attribute__((noinline)) static void start_module(void) {
  uintptr_t hidden = ask_other_modules();
  if (hidden == 0) hidden = make_hidden_state();
  struct process* process = (struct process*)(hidden - HIDDEN_BELOW);
  if (process->module_count == MOST_MODULES) fail("it has more than 512 rewritten libraries");
  struct placed_module* module = &process->modules[process->module_count];
  module->record = &this_layout;
  module->image = (uintptr_t)&this_layout + this_layout.image;
  keep_hidden_address(hidden, process->page_size);

  if ((process->flags & LAYOUT_SCATTERS) != 0) {
    const uint32_t count = TABLE_END(unit, module, units) - TABLE(unit, module, units) - 1;
    module->unit_count = count;
    module->is_new = 1;
    module->shifts = (int32_t*)map_hidden(3 * sizeof(int32_t) * count, MAP_UNRESERVED_MEMORY);
    module->previous = module->shifts + count;
    module->order = (uint32_t*)(module->previous + count);
    // Some kernels make the whole region writable, whatever the file says.
    module->block = module->image + this_layout.region.begin;
    module->block_end = module->image + this_layout.region.end;
    place_module(process, module);
  } else {
    protect(module->image + this_layout.bodies.begin, module->image + this_layout.bodies.end,
            PROTECT_EXECUTE);
    protect_in_place(process, module);
  }
  if ((process->flags & LAYOUT_EXECUTE_ONLY) != 0) {
    protect(module->image + this_layout.runtime.begin, module->image + this_layout.runtime.end,
            PROTECT_EXECUTE);
  }
  __atomic_store_n(&process->module_count, process->module_count + 1, __ATOMIC_RELEASE);
  set_timer(process, 1);
}

__attribute__((noinline)) static uint64_t starting_mask(uint64_t mask, int first) {
  struct process* process = this_process();
  if (!first || (process->flags & LAYOUT_LIVE) == 0) return mask;
  process->only_thread->blocks_own_signal = (mask & signal_bit(process->own_signal)) != 0;
  return mask & ~signal_bit(process->own_signal);
}

void start_layout(struct saved_registers* registers) {
  if (hidden_address() != 0) return;
  uint64_t mask = block_signals();
  const int first = ask_other_modules() == 0;
  start_module();
  mask = starting_mask(mask, first);
  scrub_stack(DEEP_SCRUB);
  registers->finished = 1;
  set_signal_mask(mask);
}
