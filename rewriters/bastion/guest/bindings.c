// The source path's part of the arguments context: was this call bound, and is its binding sound?
//
// The instrumented program has compared the variables with their shadow copies as it read them.
// Calls that the C library makes for its own purposes have no binding, and need none.
// SPDX-License-Identifier: MIT
#include <freestanding_syscall.h>

#include "rewriters/bastion/guest/walk.h"
#include "rewriters/bastion/source/shadow.h"

enum { MOST_LIBRARY_FRAMES = 8, MOST_PUSHED_BYTES = 1024, STACK_STEP = 16, WIPED_WORDS = 512 };

// For a monitor that may no longer ask the kernel, since the program has changed its user.
static uintptr_t limit_in_proc(long process) {
  enum { CURRENT_FOLDER = -100, LINE_WIDTH = 80, NAME_WIDTH = 26 };
  char path[32] = "/proc/", text[LINE_WIDTH * (SHADOW_LIMIT + 2)];
  size_t length = 6;
  for (long rest = process; rest != 0; rest /= 10) length++;
  for (size_t i = length; process != 0; process /= 10) path[--i] = (char)('0' + process % 10);
  for (const char* rest = "/limits"; *rest != 0; rest++) path[length++] = *rest;
  const long file = system_call(SYSCALL_OPENAT, CURRENT_FOLDER, (long)path, 0);
  const long size = system_call(SYSCALL_READ, file, (long)text, sizeof text);
  system_call(SYSCALL_CLOSE, file, 0, 0);
  long at = 0;
  // NOLINTNEXTLINE(clang-analyzer-core.*): the kernel has filled it
  for (int lines = 0; at < size && lines <= SHADOW_LIMIT; at++) lines += text[at] == '\n';
  uintptr_t value = 0;
  for (at += NAME_WIDTH; at < size && text[at] >= '0' && text[at] <= '9'; at++) {
    value = value * 10 + (uintptr_t)(text[at] - '0');
  }
  return value;
}

static int fetch(const struct suspect* suspect, void* to, uintptr_t from, size_t size) {
  return suspect->read(suspect, to, from, size) == size;
}

// 0 in a program that has none.
static uintptr_t shadow_of(const struct suspect* suspect) {
  uintptr_t limits[2] = {0, 0}, self = 0;
  if (long_system_call(SYSCALL_PRLIMIT64, suspect->process, SHADOW_LIMIT, 0, (long)limits, 0, 0)) {
    limits[0] = limit_in_proc(suspect->process);
  }
  return fetch(suspect, &self, limits[0], sizeof self) && self == limits[0] ? self : 0;
}

static int has_ticket(const struct suspect* suspect, uintptr_t shadow, uint64_t key) {
  uint32_t count = 0;
  const uintptr_t place = shadow + offsetof(struct shadow, tickets) + ticket_of(key) * sizeof count;
  return shadow != 0 && fetch(suspect, &count, place, sizeof count) && count != 0;
}

// Sites come first in the table, since they lie inside the program's functions.
static const struct stretch* stretch_at(const struct suspect* suspect, uintptr_t pc) {
  const struct region* region = region_at(suspect->space, pc - 1);
  if (region == NULL || region->module != suspect->policy->program) return NULL;
  const struct stretch* stretches =
      ROWS(suspect->policy, struct stretch, suspect->policy->bindings);
  const uintptr_t address = pc - 1 - region->bias;
  for (size_t i = 0; i < suspect->policy->bindings.count / sizeof *stretches; i++) {
    if (address >= stretches[i].begin && address < stretches[i].end) return &stretches[i];
  }
  return NULL;
}

static int is_site_bound(const struct suspect* suspect, uintptr_t shadow,
                         const struct stretch* site) {
  uint64_t key = (uint32_t)suspect->number;
  for (int i = 0; i < 6; i++) {
    const uint64_t value = (uint64_t)suspect->arguments[i];
    if (site->widths[i] != 0) key = mixed(key, site->widths[i] == 4 ? (uint32_t)value : value);
  }
  return has_ticket(suspect, shadow, key);
}

// A wrapper changes its arguments as it likes, so its binding is known by the caller's frame.
static int is_frame_bound(const struct suspect* suspect, uintptr_t shadow, uintptr_t sp) {
  for (uintptr_t pushed = 0; pushed <= MOST_PUSHED_BYTES; pushed += STACK_STEP) {
    if (has_ticket(suspect, shadow, sp + pushed)) return 1;
  }
  return 0;
}

static int is_bound(const struct suspect* suspect, uintptr_t shadow) {
  struct walk walk = {.cursor = suspect->start};
  walk.place = place_at(suspect, walk.cursor.pc, &walk.bias);
  const struct stretch* inner = stretch_at(suspect, walk.cursor.pc);
  if (inner != NULL && inner->kind == STRETCH_SITE) return is_site_bound(suspect, shadow, inner);
  for (int depth = 0; depth < MOST_LIBRARY_FRAMES && walk.place != NULL; depth++) {
    if (inner != NULL && inner->kind != STRETCH_WRAPPER) break;
    const int32_t left = (int32_t)walk.place->function;
    const enum entrance entrance = climb(suspect, &walk);
    if (entrance == UNTRACEABLY) break;
    const struct stretch* outer = stretch_at(suspect, walk.cursor.pc);
    const int is_own = outer != NULL && outer->kind == STRETCH_PROGRAM;
    // After a direct call to another function, it is the library that has jumped to the wrapper.
    const int is_stray = entrance == INDIRECTLY && !may_be_pointed_to(suspect, walk.callee);
    const int needs_binding = entrance == WRONGLY || is_stray || walk.place == NULL ||
                              walk.place->callee == CALLS_INDIRECTLY ||
                              (is_own && walk.place->callee == left);
    if (inner != NULL && needs_binding) return is_frame_bound(suspect, shadow, walk.cursor.sp);
    if (entrance != DIRECTLY) break;
    inner = outer;
  }
  return 1;
}

__attribute__((noinline)) static int judge(const struct suspect* suspect, struct verdict* verdict) {
  const uintptr_t shadow = shadow_of(suspect);
  uintptr_t failure = 0;
  if (shadow != 0) fetch(suspect, &failure, shadow + offsetof(struct shadow, verdict), 8);
  if (failure == 0 && is_bound(suspect, shadow)) return 1;
  char text[VERDICT_SIZE] = "no call site of the program has bound this call";
  if (failure != 0) suspect->read(suspect, text, failure, sizeof text - 1);
  accuse(suspect, verdict, "arguments");
  say(verdict, text);
  return 0;
}

// Inside the guest, this stack is the program's memory too.
__attribute__((noinline)) static void wipe_stack(void) {
  volatile uintptr_t below[WIPED_WORDS];
  for (int i = 0; i < WIPED_WORDS; i++) below[i] = 0;
  (void)below;
}

int check_bindings(const struct suspect* suspect, struct verdict* verdict) {
  const int is_sound = judge(suspect, verdict);
  wipe_stack();
  return is_sound;
}
