// Stands in front of signal handlers under the traditional shadow stack.
//
// It makes it seem that the signal came just before any work on the shadow stack, or just after. So
// no pointer stays in the frame, and the handler may do anything, even go on in another thread.
// SPDX-License-Identifier: MIT
#include "rewriters/shadow_stack/traditional_state.h"

const uint64_t all_signals = UINT64_MAX;

extern const uint8_t restartable_end[];  // in runtime.ld

static int is_between(uintptr_t address, const void* begin, const void* end) {
  return address >= (uintptr_t)begin && address < (uintptr_t)end;
}

static int is_ours(uintptr_t function) {
  return is_between(function, compact_base, restartable_end);
}

// `pc` is where the context's would be if it were in our own module.
static void leave_slow_path(struct signal_context* context, uintptr_t pc, uintptr_t distance) {
  const int is_scrubbing =
      is_between(pc, scrub_stack, hidden_address) &&
      is_between(caller_of_leaf(context) - distance, call_with_saved_registers, scrub_stack);
  if (!is_ours(pc) && !is_scrubbing && !is_between(pc, call_with_saved_registers, scrub_stack)) {
    return;
  }
  const struct saved_registers* frame = saved_by_call(context, distance);
  if (frame != NULL && is_ours(function_in(frame) - distance)) abandon_call(context, distance);
}

static void leave_stub(struct signal_context* context, uintptr_t pc) {
  const struct stub_state* state = stub_states;
  while (pc - (uintptr_t)compact_stubs >= state[1].offset) ++state;
  return_from_stub(context, state->flags);
}

// Returns the context of the signal whose handler has yet to begin.
static struct signal_context* restart_entry(struct signal_context* context, uintptr_t pc) {
  const uintptr_t signal =
      context->general[pc < (uintptr_t)compact_signal_kept ? SIGNAL_REGISTER : KEEPER_REGISTER];
  for (int i = 0; i < GENERAL_REGISTERS; ++i) {
    if ((ENTRY_REGISTERS >> i & 1) == 0) context->general[i] = 0;
  }
  context->general[SIGNAL_REGISTER] = signal;
  context->pc -= pc - (uintptr_t)compact_signal_entry;
  return (struct signal_context*)(context->sp + CONTEXT_ABOVE_HANDLER);
}

// Returns the next context to see to, if any.
static struct signal_context* leave_runtime(struct signal_context* context) {
  const void* cursor = NULL;
  for (const struct module_record* module; (module = next_module(&cursor)) != NULL;) {
    const uintptr_t pc = context->pc - distance_to(module);
    if (is_between(pc, compact_signal_entry, compact_signal_blocked)) {
      return restart_entry(context, pc);
    }
    if (is_between(pc, compact_stubs, compact_base)) {
      leave_stub(context, pc);
    } else {
      leave_slow_path(context, pc, distance_to(module));
    }
  }
  return NULL;
}

__attribute__((noinline)) static int begin(struct signal_context* context) {
  while (context != NULL) {
    struct signal_context* outer = leave_runtime(context);
    const uintptr_t restart = find_restart(context->pc);
    if (restart != 0) {
      context->pc = restart;
      restore_link(context);
    }
    context = outer;
  }
  return has_own_stack();
}

ANY_STACK_ALIGNMENT void on_compact_signal(int signal, struct signal_information* information,
                                           struct signal_context* context) {
  const uint64_t mask = context->before[1];
  context->before[1] = 0;
  const int had_stack = begin(context);
  const uintptr_t pc = context->pc, sp = context->sp;
  scrub_stack(DEEP_SCRUB / 2);
  set_signal_mask(mask);
  on_signal(signal, information, context);

  // A thread that had no stack may be about to make another, or to change its thread pointer.
  if (had_stack && context->pc == pc && context->sp == sp) return;
  block_signals();
  had_stack ? empty_own_stack() : release_own_stack();
  scrub_stack(DEEP_SCRUB / 2);
}

void change_compact_action(struct saved_registers* registers) {
  change_action_with(registers, (uintptr_t)compact_signal_entry);
}
