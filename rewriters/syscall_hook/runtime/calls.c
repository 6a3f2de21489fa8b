// Hands a call to the plugin, and makes it when the plugin asks.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

enum handling {
  PLAIN,
  SPAWNS,
  EXITS,
  DEPARTS,
  MAPS,
  SETS_ACTION,
  SETS_MASK,
  MEETS_PENDING,
  RETURNS_FROM_SIGNAL,
};

// The last places stand in for calls that the ISA lacks.
enum { HANDLED_CALLS = SYSCALL_CLONE3 + 1 };
#define IF_ANY(number, spare) ((number) >= 0 ? (number) : HANDLED_CALLS + (spare))

static const uint8_t handlings[HANDLED_CALLS + 2] = {
    [SYSCALL_CLONE] = SPAWNS,
    [SYSCALL_CLONE3] = SPAWNS,
    [IF_ANY(SYSCALL_FORK, 0)] = SPAWNS,
    [IF_ANY(SYSCALL_VFORK, 1)] = SPAWNS,
    [SYSCALL_EXIT] = EXITS,
    [SYSCALL_EXIT_GROUP] = DEPARTS,
    [SYSCALL_EXECVE] = DEPARTS,
    [SYSCALL_EXECVEAT] = DEPARTS,
    [SYSCALL_MMAP] = MAPS,
    [SYSCALL_MUNMAP] = MAPS,
    [SYSCALL_MREMAP] = MAPS,
    [SYSCALL_MPROTECT] = MAPS,
    [SYSCALL_PKEY_MPROTECT] = MAPS,
    [SYSCALL_RT_SIGACTION] = SETS_ACTION,
    [SYSCALL_RT_SIGPROCMASK] = SETS_MASK,
    [SYSCALL_RT_SIGPENDING] = MEETS_PENDING,
    [SYSCALL_RT_SIGTIMEDWAIT] = MEETS_PENDING,
    [SYSCALL_RT_SIGSUSPEND] = MEETS_PENDING,
    [SYSCALL_RT_SIGRETURN] = RETURNS_FROM_SIGNAL,
};

int hold_signals(const struct frame* frame, uint64_t* mask) {
  *mask = block_signals();
  if (frame->interrupted) set_signal_mask(*mask);
  return !frame->interrupted;
}

__attribute__((noinline)) static long perform_with_care(struct slot* slot,
                                                        const struct rewritelab_call* call,
                                                        enum handling handling) {
  switch (handling) {
    case SPAWNS: return perform_spawn(slot, call);
    case EXITS: return perform_exit(slot, call);
    case DEPARTS: return perform_departure(slot, call);
    case MAPS: return perform_mapping(slot, call);
    case SETS_ACTION: return perform_sigaction(slot, call);
    case SETS_MASK: return perform_sigprocmask(slot, call);
    case MEETS_PENDING: return perform_with_true_mask(slot, call);
    case RETURNS_FROM_SIGNAL:
      slot->frame->returns_from_signal = 1;
      slot->call.arguments[0] = (long)(program_sp(slot->frame) + FRAME_PREFIX);
      return result_in((const struct signal_context*)slot->call.arguments[0]);
    default:
      if ((call->flags & REWRITELAB_FROM_VDSO) != 0) return perform_in_vdso(slot, call);
      return perform_beside_code(slot, call);
  }
}

static struct slot* slot_of(const struct rewritelab_call* call) {
  return (struct slot*)((char*)call - offsetof(struct slot, call));
}

// The instructions that a detour moved from before the site have run by now.
void frame_of(const struct rewritelab_call* call, uintptr_t registers[4]) {
  const struct slot* slot = slot_of(call);
  registers[0] = slot->next_instruction;
  registers[1] = program_sp(slot->frame);
  registers[2] = slot->frame->registers.general[PLACE_OF_FRAME_POINTER];
  registers[3] = program_link(&slot->frame->registers);
}

long perform(struct rewritelab_call* call) {
  struct slot* slot = slot_of(call);
  const unsigned long number = call->number;
  const enum handling handling = number < HANDLED_CALLS ? handlings[number] : PLAIN;
  if (UNLIKELY(handling | (call->flags & REWRITELAB_FROM_VDSO) | process.watches_writes)) {
    return perform_with_care(slot, call, handling);
  }
  return hook_perform(slot, call);
}

__attribute__((noinline)) static void dispatch_unusual(struct slot* slot,
                                                       const struct detour* detour) {
  struct program_registers* registers = &slot->frame->registers;
  if (detour->kind == DETOUR_COUNTER) {
    const uint8_t* code = detour->original + detour->before;
    give_counter(code, registers, fixed.plugin.on_counter(read_counter(code, registers)));
  } else if (slot->frame->birth != 0) {
    finish_birth(slot);
    set_result(registers, 0, slot->next_instruction);
  } else {
    close_open_pages();
    hook_call_plugin(slot, &slot->call, fixed.plugin.on_call);
  }
  hook_finish(slot);
}

// From hook.S, on the slot's stack.
void hook_dispatch(struct slot* slot) {
  struct rewritelab_call* call = &slot->call;
  const struct frame* frame = slot->frame;
  const struct detour* detour = detour_of(way_back(&frame->registers));
  read_call(&frame->registers, &call->number);
  call->site = detour->site;
  call->flags = detour->flags;
  slot->next_instruction = detour->site + detour->size;
  if (UNLIKELY(detour->kind | frame->birth | process.has_open_pages)) {
    dispatch_unusual(slot, detour);
  } else {
    hook_call_plugin(slot, call, fixed.plugin.on_call);
  }
}

__attribute__((noinline)) static void conclude_unusual(struct slot* slot) {
  if (slot->frame->returns_from_signal) return_from_signal(slot);
  if (slot->waiter != 0) hook_switch(&slot->suspended, slot->waiter, 0);
  hook_finish(slot);
}

// From hook.S, with what the plugin has returned.
void hook_conclude(struct slot* slot, long result) {
  struct frame* frame = slot->frame;
  if (UNLIKELY(result == REWRITELAB_RESTART)) {
    frame->restarts = 1;
  } else {
    set_result(&frame->registers, result, slot->next_instruction);
  }
  if (UNLIKELY(frame->state)) {
    conclude_unusual(slot);
  } else {
    hook_finish(slot);
  }
}
