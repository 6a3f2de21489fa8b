// Takes a context that a signal interrupted out of a call of the runtime.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/runtime.h"

enum { DEEPEST_RUNTIME_CALL = 2048 };

static struct saved_registers* find_buried_frame(uintptr_t sp) {
  for (uintptr_t at = (sp + 7) & -8UL; at < sp + DEEPEST_RUNTIME_CALL; at += 8) {
    if (*(const uintptr_t*)at == ~at) return (struct saved_registers*)at;
    if (*(const uintptr_t*)at == at + FENCE_MARK) break;
  }
  return NULL;
}

static const struct call_window* window_at(uintptr_t pc) {
  const uintptr_t offset = pc - (uintptr_t)call_with_saved_registers;
  const struct call_window* window = call_windows;
  while (window->state != CALL_OUTSIDE && offset >= window[1].offset) ++window;
  return window;
}

static struct saved_registers* frame_in(const struct call_window* window, uintptr_t sp) {
  return window->state == CALL_OUTSIDE || window->state == CALL_BURIED
             ? find_buried_frame(sp)
             : (struct saved_registers*)(sp + window->distance);
}

const struct saved_registers* saved_by_call(const struct signal_context* context,
                                            uintptr_t distance) {
  const struct call_window* window = window_at(context->pc - distance);
  const int is_saved = window->state != CALL_UNSAVED && window->state != CALL_RESTORED;
  return is_saved ? frame_in(window, context->sp) : NULL;
}

void abandon_call(struct signal_context* context, uintptr_t distance) {
  const struct call_window* window = window_at(context->pc - distance);
  struct saved_registers* frame = frame_in(window, context->sp);
  if (frame == NULL) return;
  int finished = window->state == CALL_RESTORED;
  if (window->state != CALL_UNSAVED && !finished) {
    finished = frame->finished != 0;
    restore_registers(context, frame, window->state != CALL_ALL_BUT_FLAGS);
    frame->cookie = 0;
    const uintptr_t lowest = context->sp - RED_ZONE;
    memset((void*)lowest, 0, (uintptr_t)frame - lowest);
  }
  context->pc = return_address(context, frame) - (finished ? 0 : RUNTIME_CALL_SIZE);
  context->sp = (uintptr_t)frame->spilled;
}
