// Stands in front of every signal handler while the layout can change.
//
// The program's handler may run for any time, through any number of layouts, so nothing on the
// stack may name a place in one: the interrupted code is remembered by its place in the template.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

enum { INTERRUPTED = -4 };

struct interruption {
  volatile uintptr_t
      fence;  // made from its own address: here a search for the thunk's frame can end
  uintptr_t pc;
  int in_body;
  struct origin origin;
  uintptr_t handler;  // 0 if the program has no part in this signal
  uint64_t mask;      // for the handler
  int parked, leaves_in_order;
  struct thread thread;
  // A register in which inserted code held the hidden address, or one near it.
  int hiding_register;
  intptr_t hiding_distance;
  uintptr_t marked_sp;
};

// What the call had in force, which the frame does not say.
static uint64_t mask_while_waiting(struct thread* thread, const struct signal_context* context) {
  uintptr_t mask = thread->operand;
  if (thread->call == SYSCALL_WAITID || thread->was_woken || result_in(context) != INTERRUPTED)
    return context->mask;
  thread->was_woken = 1;
  if (mask != 0 && thread->call == SYSCALL_PSELECT) mask = *(const uintptr_t*)mask;
  return mask == 0 ? context->mask : *(const uint64_t*)mask;
}

// Writes to guarded data are how some programs work, and no crash.
static int is_crash(struct process* process, int signal,
                    const struct signal_information* information) {
  enum { NO_PERMISSION = 2 };
  if ((CRASH_SIGNALS & signal_bit(signal)) == 0) return 0;
  if (process->actions[signal].handler == HANDLER_DEFAULT) return 1;
  if (information->code <= 0 || signal == SIGNAL_ARITHMETIC) return 0;
  return signal != SIGNAL_FAULT || information->code != NO_PERMISSION ||
         is_near_code(process, information->address);
}

// If the last period was over before the thread got to run at all, it gets another.
static void end_period(struct process* process, struct thread* thread, uintptr_t pc) {
  const int starves = thread->timed_out_at == pc;
  thread->timed_out_at = starves ? 0 : pc;
  *(starves ? &process->timer_is_off : &process->due) = 1;
}

// Returns the handler to call, if any.
static uintptr_t dispose(struct process* process, struct thread* thread, int signal,
                         uint64_t blocked, const struct signal_information* information,
                         struct signal_context* context) {
  const struct signal_action* action = &process->actions[signal];
  if (signal == process->own_signal) {
    if (information->value == OWN_SIGNAL_MARK && information->code == SENT_BY_TIMER) {
      end_period(process, thread, to_template(context->pc));
    }
    if (information->value == OWN_SIGNAL_MARK && information->code < 0) return 0;
    // Past the limit on queued signals, the kernel drops the mark and all else.
    if (information->code == 0 && information->sender == 0) return 0;
    if ((blocked & signal_bit(signal)) != 0) {
      thread->holds_own_signal = 1;
      send_again(signal, information);
      return 0;
    }
  }
  if ((process->flags & LAYOUT_ON_CRASH) != 0 && is_crash(process, signal, information)) {
    report_crash();
  }
  if (action->handler > HANDLER_IGNORE) return action->handler;
  const int is_fault = information->code > 0 && (CRASH_SIGNALS & signal_bit(signal)) != 0;
  if ((action->handler == HANDLER_IGNORE && !is_fault) || signal == SIGNAL_URGENT) return 0;
  static const struct signal_action by_default;
  system_call(SYSCALL_RT_SIGACTION, signal, (long)&by_default, 0, sizeof(uint64_t), 0, 0);
  // A fault that happens again tells debuggers and core files where it was.
  if (!is_fault || signal == SIGNAL_TRAP || signal == SIGNAL_BAD_CALL)
    send_again(signal, information);
  context->mask &= ~signal_bit(signal);
  const uintptr_t frame = (uintptr_t)context - FRAME_PREFIX;
  leave_signal(frame, frame - 16, frame - 8);
}

static void hide_secrets(struct process* process, struct signal_context* context,
                         struct interruption* saved) {
  const uintptr_t hidden = (uintptr_t)process + HIDDEN_BELOW;
  clear_body_addresses(context);
  for (int i = 0; saved->origin.is_inserted && i < GENERAL_REGISTERS; ++i) {
    if (context->general[i] - (uintptr_t)process >= HIDDEN_BELOW + MIRROR_SIZE) continue;
    saved->hiding_register = i;
    saved->hiding_distance = (intptr_t)(context->general[i] - hidden);
    context->general[i] = 0;
    break;
  }
  if ((process->flags & LAYOUT_HIDES_MIRROR) != 0) {
    // The entry check cannot see which function a signal interrupted.
    saved->marked_sp = context->sp - RED_ZONE - 32;
    *mirror_entry(hidden, saved->marked_sp & -8UL) = hidden;
  }
}

__attribute__((noinline)) static void begin(int signal, struct signal_information* information,
                                            struct signal_context* context,
                                            struct interruption* saved) {
  struct process* process = this_process();
  struct thread* thread = current_thread(process);
  const int is_borrower = thread == &process->borrower;
  const struct placed_module* module = placed_module_at(process, context->pc);
  if (module != NULL && holds(module, module->record->runtime, context->pc)) {
    abandon_call(context, (uintptr_t)module->record - (uintptr_t)&this_layout);
  }
  const uintptr_t pc = context->pc, in_template = to_template(pc);
  saved->pc = start_of_link(in_template);
  saved->in_body = in_template != pc;
  saved->hiding_register = -1;
  saved->parked = !is_borrower && presence_of(process, thread)->state == PARKED;
  saved->leaves_in_order = !is_borrower && presence_of(process, thread)->leaves_in_order;
  if (!is_borrower) context->mask = apparent_mask(process, thread, context->mask);

  if ((process->flags & LAYOUT_KEEPS_OFFSETS) != 0 && signal == SIGNAL_FAULT &&
      from_template(pc) != pc) {
    saved->pc = pc;
    saved->in_body = 1;
  } else {
    saved->mask = saved->parked ? mask_while_waiting(thread, context) : context->mask;
    saved->handler = dispose(process, thread, signal, saved->mask, information, context);
  }
  saved->thread = *thread;
  if (!is_borrower) resume(process, thread);
  if (saved->handler == 0) return;

  struct signal_action action = process->actions[signal];
  saved->mask |= action.mask | ((action.flags & ACTION_NESTS) != 0 ? 0 : signal_bit(signal));
  saved->mask = adopt_mask(process, thread, saved->mask);
  if ((action.flags & ACTION_ONCE) != 0 && !is_borrower) {
    action.handler = HANDLER_DEFAULT;
    install_action(process, signal, &action);
  }
  saved->origin = find_origin(saved->pc);
  hide_secrets(process, context, saved);
  show_origin(signal, information, context, saved->origin);
  if (information->code > 0 && signal == SIGNAL_FAULT && information->address == pc) {
    information->address = saved->origin.address;
  }
}

// Whatever the signal interrupted of the gates must hold again.
static void park_again(struct process* process, struct thread* thread,
                       const struct interruption* saved) {
  if (!thread->was_woken) fill_stand_in(process, thread);
  park(process, thread);
  presence_of(process, thread)->leaves_in_order = saved->leaves_in_order;
  if (saved->thread.spawning != NOT_SPAWNING)
    begin_spawning(process, thread, saved->thread.spawning);
}

__attribute__((noinline, noreturn)) static void finish(struct signal_context* context,
                                                       struct interruption* saved) {
  struct process* process = this_process();
  struct thread* thread = current_thread(process);
  const uintptr_t hidden = (uintptr_t)process + HIDDEN_BELOW;
  if (saved->marked_sp != 0) *mirror_entry(hidden, saved->marked_sp & -8UL) = 0;
  if (saved->handler != 0 && context->pc != saved->origin.address) {
    saved->pc = find_moved(context->pc);
    saved->in_body = saved->pc != context->pc;
    saved->parked = 0;
  } else if (saved->handler != 0) {
    context->sp -= saved->origin.stack_depth;
    if ((unsigned)saved->hiding_register < GENERAL_REGISTERS) {
      context->general[saved->hiding_register] = hidden + saved->hiding_distance;
    }
  }
  // The handler's own system calls have used these, and a gate may be in the middle of one.
  thread->call = saved->thread.call;
  thread->operand = saved->thread.operand;
  thread->was_woken = saved->thread.was_woken;
  context->mask = adopt_mask(process, thread, context->mask);
  if (saved->parked && thread != &process->borrower) {
    park_again(process, thread, saved);
    if ((process->flags & LAYOUT_ON_TIMER) != 0 && !saved->leaves_in_order)
      context->mask |= signal_bit(process->own_signal);
  }

  // The frame would stay behind on the stack, so only a hidden copy gets the body's address.
  const uintptr_t frame = (uintptr_t)context - FRAME_PREFIX;
  const size_t size = movable_size(context);
  if (saved->in_body && size != 0 && thread != &process->borrower) {
    uint8_t* copy = process->frames[thread - process->threads];
    context->pc = saved->pc;
    memcpy(copy + FRAME_PREFIX, context, size);
    clear_body_addresses(context);
    if ((unsigned)saved->hiding_register < GENERAL_REGISTERS)
      context->general[saved->hiding_register] = 0;
    context = (struct signal_context*)(copy + FRAME_PREFIX);
  }
  context->pc = saved->in_body ? from_template(saved->pc) : saved->pc;
  leave_signal((uintptr_t)context - FRAME_PREFIX, (frame - DEEP_SCRUB) & -8UL, (frame - 8) & -8UL);
}

ANY_STACK_ALIGNMENT void on_live_signal(int signal, struct signal_information* information,
                                        struct signal_context* context) {
  struct interruption saved;
  memset(&saved, 0, sizeof saved);
  begin(signal, information, context, &saved);
  if (saved.handler != 0) {
    scrub_stack(DEEP_SCRUB);
    saved.fence = (uintptr_t)&saved.fence + FENCE_MARK;
    set_signal_mask(saved.mask);
    call_handler(signal, information, context, saved.handler);
    block_signals();
    saved.fence = 0;
  }
  finish(context, &saved);
}
