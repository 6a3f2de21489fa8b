// Stands in front of every signal handler, so that a handler never finds the hook half way through
// a call. It may then unwind, jump away or change the context as it could without the hook.
//
// A call that has not reached the plugin is rolled back, and one that is in the kernel is finished
// first. While the plugin runs, the signal is sent again and blocked until the call ends.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

enum { NOT_MAPPED = 1, NO_PERMISSION = 2 };

struct phase {
  uint16_t offset, depth, name;
};
extern const struct phase hook_phases[];

struct delivery {
  struct signal_information* information;
  struct signal_context* context;
  struct phase phase;
  uintptr_t handler;
  uint64_t mask;  // in force when the signal came, and then for the handler
};

static struct phase phase_at(uintptr_t pc) {
  const struct phase* phase = hook_phases;
  uintptr_t offset = pc - (uintptr_t)hook_template;
  if (is_trampoline(pc) && detour_of(pc)->kind != DETOUR_FUNCTION) offset = pc % TRAMPOLINE_SIZE;
  if (offset >= UINT16_MAX) return (struct phase){0, 0, PHASE_OUTSIDE};
  while (phase[1].offset <= offset) ++phase;
  return *phase;
}

static int is_fault(const struct signal_information* information) {
  return information->code > 0 && (CRASH_SIGNALS & signal_bit(information->number)) != 0;
}

// A fault that happens again tells debuggers and core files where it was.
static void take_default_action(const struct signal_information* information,
                                struct signal_context* context) {
  static const struct signal_action by_default;
  const int signal = information->number;
  set_action(signal, &by_default, NULL);
  if (!is_fault(information) || signal == SIGNAL_TRAP || signal == SIGNAL_BAD_CALL) {
    send_again(signal, information);
  }
  context->mask &= ~signal_bit(signal);
}

static void postpone(struct frame* frame, const struct signal_information* information,
                     struct signal_context* context) {
  if (!frame->holds_mask) frame->mask = context->mask & ~OWN_SIGNALS;
  frame->holds_mask = frame->interrupted = 1;
  context->mask |= ~OWN_SIGNALS | signal_bit(information->number);
  send_again(information->number, information);
}

// Some calls wait under a mask of their own, which the context does not show.
static const uint64_t* mask_while_waiting(const struct rewritelab_call* call) {
  uintptr_t mask = 0;
  switch (call->number) {
    case SYSCALL_RT_SIGSUSPEND: mask = call->arguments[0]; break;
    case SYSCALL_PPOLL: mask = call->arguments[3]; break;
    case SYSCALL_EPOLL_PWAIT:
    case SYSCALL_EPOLL_PWAIT2: mask = call->arguments[4]; break;
    case SYSCALL_PSELECT:
    case SYSCALL_IO_PGETEVENTS:
      mask = call->arguments[5] == 0 ? 0 : *(const uintptr_t*)call->arguments[5];
  }
  return (const uint64_t*)mask;
}

// Gives the mask that was in force.
static uint64_t finish_call(struct frame* frame, struct signal_context* context, int was_made) {
  struct slot* slot = (struct slot*)context->general[SLOT_REGISTER];
  const long result = was_made ? result_in(context) : REWRITELAB_RESTART;
  const uint64_t real = frame->holds_mask ? frame->mask : context->mask;
  const uint64_t* own_mask = result == INTERRUPTED ? mask_while_waiting(&slot->call) : NULL;
  const uint64_t waiting = own_mask != NULL ? *own_mask : 0;
  frame->mask = real;
  frame->holds_mask = frame->interrupted = 1;
  hook_switch(&slot->waiter, slot->suspended, result);
  slot->waiter = 0;
  context->sp = (uintptr_t)slot->frame;
  __atomic_store_n(&slot->is_claimed, 0, __ATOMIC_RELEASE);
  return own_mask != NULL ? waiting : apparent_mask(real);
}

static void step_out_of_hook(struct delivery* delivery) {
  struct signal_context* context = delivery->context;
  const struct phase phase = delivery->phase;
  struct frame* frame = frame_below(context->sp + phase.depth);
  const int in_call = phase.name == PHASE_PERFORMING || phase.name == PHASE_PERFORMED;
  uintptr_t trampoline = context->pc;
  int is_over = phase.name == PHASE_LEAVING;
  if (in_call) {
    delivery->mask = finish_call(frame, context, phase.name == PHASE_PERFORMED);
    frame = (struct frame*)context->sp;
  }
  if (in_call || phase.name == PHASE_DONE) {
    if (frame->holds_mask) context->mask = frame->mask;
    trampoline = way_back(&frame->registers);
    is_over = !frame->restarts;
    restore_program(context, &frame->registers);
  } else if (phase.name != PHASE_UNTOUCHED) {
    if (is_in_runtime(trampoline)) trampoline = unsaved_way_back(context, &frame->registers);
    restore_link(context, &frame->registers);
  }
  const struct detour* detour = detour_of(trampoline);
  context->pc = detour->site + (is_over ? detour->size : 0);
  context->sp = program_sp(frame);
}

// Runs on a slot: the signal's own stack may be small.
static void deliver(void* argument) {
  struct delivery* delivery = argument;
  struct signal_information* information = delivery->information;
  struct signal_context* context = delivery->context;
  const int signal = information->number, name = delivery->phase.name;
  const uintptr_t pc = context->pc;
  if (name == PHASE_OUTSIDE) {
    context->pc = original_address(pc);
  } else {
    step_out_of_hook(delivery);
  }
  if (is_fault(information) && information->address == pc) {
    information->address = context->pc;
  }
  context->mask = apparent_mask(context->mask);
  if (name != PHASE_PERFORMING && name != PHASE_PERFORMED) delivery->mask = context->mask;

  const struct signal_action action = program_actions()[signal];
  const int is_blocked = (delivery->mask & OWN_SIGNALS & signal_bit(signal)) != 0;
  if (action.handler > HANDLER_IGNORE && !is_blocked) {
    if (fixed.plugin.on_signal != NULL) fixed.plugin.on_signal(signal, information);
    if ((action.flags & ACTION_ONCE) != 0) reset_action(signal);
    const uint64_t itself = (action.flags & ACTION_NESTS) != 0 ? 0 : signal_bit(signal);
    delivery->mask = adopt_mask(delivery->mask | action.mask | itself);
    delivery->handler = action.handler;
    return;
  }
  if (is_blocked && !is_fault(information)) {
    hold_own_signal(signal);
  } else if (is_fault(information) || action.handler == HANDLER_DEFAULT) {
    if (fixed.plugin.on_signal != NULL) fixed.plugin.on_signal(signal, information);
    // The first process of a namespace dies of faults alone.
    if (fixed.plugin.on_death != NULL && (is_fault(information) || process_id() != 1)) {
      fixed.plugin.on_death(signal);
    }
    take_default_action(information, context);
  }
  context->mask &= ~OWN_SIGNALS;
  context->pc = moved_address(context->pc);
}

static void try_generated_code(void* argument) {
  struct delivery* delivery = argument;
  delivery->handler = answer_fault(delivery->information->address,
                                   delivery->information->code == NOT_MAPPED, delivery->context);
}

static int was_for_hook(struct signal_information* information, struct signal_context* context) {
  if (information->number == SIGNAL_ILLEGAL && is_fault(information)) {
    const uintptr_t next = after_trap(context->pc);
    if (next == 0) return 0;
    struct delivery leaving = {.context = context, .phase = phase_at(context->pc)};
    if (leaving.phase.name == PHASE_LEAVING) step_out_of_hook(&leaving);
    context->pc = next;
    return 1;
  }
  if (information->number != SIGNAL_FAULT ||
      (information->code != NO_PERMISSION && information->code != NOT_MAPPED) ||
      is_in_runtime(context->pc)) {
    return 0;
  }
  struct delivery delivery = {.information = information, .context = context};
  run_on_slot(try_generated_code, &delivery);
  return delivery.handler != 0;
}

// From hook.S, with all signals blocked. Gives the handler to call, with its mask in force, or 0.
uintptr_t hook_on_signal(int signal, struct signal_information* information,
                         struct signal_context* context) {
  information->number = signal;
  if (was_for_hook(information, context)) return 0;
  struct delivery delivery = {information, context, phase_at(context->pc), 0, 0};
  const struct slot* slot = slot_holding(context->sp);
  if (slot == NULL && delivery.phase.name != PHASE_BUSY) {
    run_on_slot(deliver, &delivery);
    if (delivery.handler != 0) set_signal_mask(delivery.mask);
  } else if (is_fault(information)) {
    take_default_action(information, context);  // the plugin's fault is not the program's to handle
  } else {
    postpone(slot != NULL ? slot->frame : (struct frame*)context->sp, information, context);
  }
  return delivery.handler;
}

void return_from_signal(struct slot* slot) {
  const struct rewritelab_call call = {.number = SYSCALL_RT_SIGRETURN};
  const uintptr_t sp = program_sp(slot->frame);
  struct signal_context* context = (struct signal_context*)(sp + FRAME_PREFIX);
  block_signals();
  context->mask = adopt_mask(context->mask);
  context->pc = moved_address(context->pc);
  hook_leave(slot, &call, sp);
}
