// Shows signal handlers the original program counter, and takes them at their word if they change
// it. Unwinding, thread cancellation and code that skips a faulting instruction all depend on that.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

enum { LAST_SIGNAL = 64, IGNORE = 1 };
enum { SIGNAL_ILLEGAL = 4, SIGNAL_TRAP = 5, SIGNAL_ARITHMETIC = 8 };

struct signal_information {
  int number, error, code;
  uintptr_t address;
};

static uintptr_t handlers[LAST_SIGNAL + 1];

// In guest.S. The kernel calls the first; the second is a signal frame to unwinders.
void signal_entry(void);
void call_handler(int signal, struct signal_information* information,
                  struct signal_context* context, uintptr_t handler);

ANY_STACK_ALIGNMENT void on_signal(int signal, struct signal_information* information,
                                   struct signal_context* context) {
  const uintptr_t pc = context->pc;
  const struct origin origin = find_origin(pc);
  context->pc = origin.address;
  context->sp += origin.stack_depth;
  if ((signal == SIGNAL_ILLEGAL || signal == SIGNAL_TRAP || signal == SIGNAL_ARITHMETIC) &&
      information->address == pc) {
    information->address = origin.address;
  }

  call_handler(signal, information, context, handlers[signal]);

  if (context->pc == origin.address) {
    context->pc = pc;
    context->sp -= origin.stack_depth;
  } else {
    context->pc = find_moved(context->pc);
  }
}

void change_signal_action(struct saved_registers* registers) {
  const unsigned signal = registers->arguments[0];
  const struct signal_action* action = (const struct signal_action*)registers->arguments[1];
  struct signal_action* old = (struct signal_action*)registers->arguments[2];
  const uintptr_t previous = signal <= LAST_SIGNAL ? handlers[signal] : 0;

  // A child of vfork shares this table, so resetting a signal must leave it alone.
  struct signal_action wrapped;
  const int wraps = signal <= LAST_SIGNAL && action != NULL && action->handler > IGNORE &&
                    action->handler != (uintptr_t)signal_entry;
  if (wraps) {
    wrapped = *action;
    wrapped.handler = (uintptr_t)signal_entry;
    handlers[signal] = action->handler;
  }
  const long result = system_call(SYSCALL_RT_SIGACTION, signal, (long)(wraps ? &wrapped : action),
                                  (long)old, registers->arguments[3], 0, 0);
  if (result != 0 && wraps) handlers[signal] = previous;
  if (result == 0 && old != NULL && old->handler == (uintptr_t)signal_entry)
    old->handler = previous;
  set_result(registers, result);
}
