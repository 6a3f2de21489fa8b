// Maps the traditional shadow stack's memory, and tells each module's stubs where it is.
// SPDX-License-Identifier: MIT
#include "rewriters/shadow_stack/traditional_state.h"

static volatile int is_started;

static volatile int* is_started_in(const struct module_record* module) {
  return (volatile int*)((uintptr_t)&is_started + distance_to(module));
}

static uintptr_t ask_other_modules(void) {
  const void* cursor = NULL;
  for (const struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    if (!*is_started_in(module)) continue;
    return ((uintptr_t (*)(void))((uintptr_t)compact_base + distance_to(module)))();
  }
  return 0;
}

static uintptr_t make_hidden(void) {
  const uintptr_t base = map_hidden(sizeof(struct hidden), MAP_UNRESERVED_MEMORY);
  if (HAS_STACK_REGISTER) {
    union thread_stack* first = (union thread_stack*)base;
    first->top = STACK_LIMIT;
    first->self = first->base = base;
    set_stack_register(base);
  }
  return base;
}

static void fill_stubs(const struct module_record* module, uintptr_t base) {
  const uintptr_t stubs = (uintptr_t)compact_stubs + distance_to(module);
  const uintptr_t end = stubs + find_page_size(base);
  protect(stubs, end, PROTECT_ALL);
  for (const struct stub_state* state = stub_states;; ++state) {
    if ((state->flags & STUB_FIRST) != 0) set_hidden_address((uint8_t*)stubs + state->offset, base);
    if ((state->flags & STUB_END) != 0) break;
  }
  flush_code(stubs, end);
  protect(stubs, end, PROTECT_EXECUTE);
}

// The loader may run a module's code before it starts that module, so this sees to all that it has.
__attribute__((noinline)) static void start_modules(void) {
  uintptr_t base = ask_other_modules();
  if (base == 0) base = make_hidden();
  const void* cursor = NULL;
  for (const struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    if (!HAS_STACK_REGISTER && !*is_started_in(module)) fill_stubs(module, base);
    *is_started_in(module) = 1;
  }
}

void compact_start(void) {
  if (is_started) return;
  const uint64_t mask = block_signals();
  start_modules();
  scrub_stack(DEEP_SCRUB);
  set_signal_mask(mask);
}
