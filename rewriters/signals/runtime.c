// Shows signal handlers the original program counter, and takes them at their word if they change
// it. Unwinding, thread cancellation and code that skips a faulting instruction all depend on that.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

static uintptr_t handlers[LAST_SIGNAL + 1];

void signal_entry(void);  // in guest.S

void show_origin(int signal, struct signal_information* information, struct signal_context* context,
                 struct origin origin) {
  if ((signal == SIGNAL_ILLEGAL || signal == SIGNAL_TRAP || signal == SIGNAL_ARITHMETIC) &&
      information->address == context->pc) {
    information->address = origin.address;
  }
  context->pc = origin.address;
  context->sp += origin.stack_depth;
}

// Returns where to resume, as a place in the template. `in_body` says whether it is one.
__attribute__((noinline)) static uintptr_t clean(int signal, struct signal_information* information,
                                                 struct signal_context* context,
                                                 struct origin* origin, int* in_body) {
  const uintptr_t pc = start_of_link(to_template(context->pc));
  *in_body = to_template(context->pc) != context->pc;
  *origin = find_origin(pc);
  clear_body_addresses(context);
  show_origin(signal, information, context, *origin);
  return pc;
}

ANY_STACK_ALIGNMENT void on_signal(int signal, struct signal_information* information,
                                   struct signal_context* context) {
  struct origin origin;
  int in_body = 0;
  uintptr_t pc = clean(signal, information, context, &origin, &in_body);
  scrub_stack(DEEP_SCRUB / 4);

  call_handler(signal, information, context, handlers[signal]);

  if (context->pc == origin.address) {
    context->sp -= origin.stack_depth;
  } else {
    pc = find_moved(context->pc);
    in_body = pc != context->pc;
  }
  context->pc = in_body ? from_template(pc) : pc;
}

void change_action_with(struct saved_registers* registers, uintptr_t entry) {
  const unsigned signal = argument(registers, 0);
  const struct signal_action* action = (const struct signal_action*)argument(registers, 1);
  struct signal_action* old = (struct signal_action*)argument(registers, 2);
  const uintptr_t previous = signal <= LAST_SIGNAL ? handlers[signal] : 0;

  // A child of vfork shares this table, so resetting a signal must leave it alone.
  struct signal_action wrapped;
  const int wraps = signal <= LAST_SIGNAL && argument(registers, 3) == sizeof(uint64_t) &&
                    action != NULL && action->handler > HANDLER_IGNORE && action->handler != entry;
  if (wraps) {
    wrapped = *action;
    wrapped.handler = entry;
    handlers[signal] = action->handler;
  }
  const long result = wraps ? set_action((int)signal, &wrapped, old)
                            : system_call(SYSCALL_RT_SIGACTION, signal, (long)action, (long)old,
                                          argument(registers, 3), 0, 0);
  if (result != 0 && wraps) handlers[signal] = previous;
  if (result == 0 && old != NULL && old->handler == entry) old->handler = previous;
  *call_result(registers) = result;
}

void change_signal_action(struct saved_registers* registers) {
  change_action_with(registers, (uintptr_t)signal_entry);
}
