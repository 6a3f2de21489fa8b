// The calls that map memory or change its protection, by which new code comes.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

enum { MAP_SHARED = 1, MAP_ANONYMOUS = 0x20, MAP_FOR_STACK = 0x20100, MAP_HUGE_PAGES = 0x40000 };
enum { PROTECT_GROWING = 0x03000000 };

static uintptr_t end_of(uintptr_t begin, long size) { return begin + round_up(size, fixed.page); }

static void forget(const struct slot* slot, uintptr_t begin, uintptr_t end) {
  const struct region first = region_from(begin, end);
  if (first.kind == REGION_NONE && first.end == end) return;
  free_detours(begin, end, detour_of(way_back(&slot->frame->registers)));
  set_region((struct region){.begin = begin, .end = end});
}

static long map(struct slot* slot, const struct rewritelab_call* call) {
  const int protection = (int)call->arguments[2], flags = (int)call->arguments[3];
  const int is_shared = (flags & MAP_SHARED) != 0, is_file = (flags & MAP_ANONYMOUS) == 0;
  const int executes = (protection & PROTECT_EXECUTE) != 0;
  const int is_watched = executes && (flags & (MAP_FOR_STACK | MAP_HUGE_PAGES)) == 0;
  struct rewritelab_call changed = *call;
  const int may_be_module = is_watched && is_file && !is_shared;
  if (is_watched && !may_be_module) changed.arguments[2] &= ~PROTECT_EXECUTE;
  const uintptr_t room = may_be_module && (flags & MAP_AT_ADDRESS) == 0 ? hold_room_for_pool() : 0;
  const long result = hook_perform(slot, &changed);
  release_room_for_pool(room);
  if (is_error(result)) return result;

  const uintptr_t end = end_of(result, call->arguments[1]);
  const struct code code = {result, end, end, protection, .flags = 0};
  const struct region generated = {result, end, REGION_UNARMED, protection, 0};
  forget(slot, result, end);
  if (executes && !is_watched) return result;
  if (is_shared) {
    const uint64_t object = is_file ? status_of(call->arguments[4]).inode : (uint64_t)result;
    set_region((struct region){result, end, REGION_SHARED, protection, object});
    process.watches_writes |= executes;
  } else if (may_be_module) {
    if (!hook_mapping(call->arguments[4], call->arguments[5], &code)) disarm(generated);
  } else if (executes) {
    set_region(generated);
  }
  return result;
}

static long change_protection(struct slot* slot, const struct rewritelab_call* call) {
  const uintptr_t begin = call->arguments[0], end = end_of(begin, call->arguments[1]);
  const int protection = (int)call->arguments[2];
  const int executes = (protection & PROTECT_EXECUTE) != 0 && (protection & PROTECT_GROWING) == 0;
  int watches = 0;
  for (struct region part = {.end = begin}; executes && part.end < end;) {
    part = region_from(part.end, end);
    watches |= part.kind != REGION_FILE;
  }
  struct rewritelab_call changed = *call;
  if (watches) changed.arguments[2] &= ~PROTECT_EXECUTE;
  const long result = hook_perform(slot, &changed);
  if (result != 0) return result;

  for (struct region part = {.end = begin}; part.end < end;) {
    part = region_from(part.end, end);
    part.protection = protection;
    if (part.kind == REGION_FILE) {
      if (watches) protect(part.begin, part.end, protection);
    } else if (part.kind == REGION_SHARED) {
      set_region(part);
      process.watches_writes |= executes;
    } else if (executes || part.kind != REGION_NONE) {
      if (part.kind > REGION_UNARMED) disarm(part);
      part.kind = executes ? REGION_UNARMED : REGION_NONE;
      set_region(part);
    }
  }
  if (GUARDS_BRANCHES && fixed.bias + hook_record.plugin_code.begin - begin < end - begin) {
    unguard_plugin();
  }
  return 0;
}

// Trampolines lead back to where the code was, so it is made as new before it moves.
static long remap(struct slot* slot, const struct rewritelab_call* call) {
  const uintptr_t begin = call->arguments[0], end = end_of(begin, call->arguments[1]);
  if (begin % fixed.page != 0 || end < begin) return hook_perform(slot, call);
  for (struct region part = {.end = begin}; part.end < end;) {
    part = region_from(part.end, end);
    if (part.kind == REGION_FILE || part.kind > REGION_UNARMED) disarm(part);
  }
  struct region moving = region_from(begin, begin + fixed.page);
  const long result = hook_perform(slot, call);
  if (is_error(result)) return result;
  moving.begin = result;
  moving.end = end_of(result, call->arguments[2]);
  if (moving.begin != begin) {
    forget(slot, begin, end);
    forget(slot, moving.begin, moving.end);
  } else if (moving.end < end) {
    forget(slot, moving.end, end);
  }
  if (moving.kind != REGION_NONE) set_region(moving);
  return result;
}

static long unmap(struct slot* slot, const struct rewritelab_call* call) {
  const uintptr_t begin = call->arguments[0], end = end_of(begin, call->arguments[1]);
  leave_doomed_stack(slot, begin, end - begin);
  const long result = hook_perform(slot, call);
  if (result == 0) forget(slot, begin, end);
  return result;
}

// The code that another defense maps is what it has moved, and has no site that is not listed.
long perform_mapping(struct slot* slot, const struct rewritelab_call* call) {
  const int is_plain_memory = call->number == SYSCALL_MMAP &&
                              (call->arguments[2] & PROTECT_EXECUTE) == 0 &&
                              (call->arguments[3] & (MAP_SHARED | MAP_AT_ADDRESS)) == 0;
  if (is_plain_memory || (call->flags & REWRITELAB_FROM_DEFENSE) != 0) {
    return hook_perform(slot, call);
  }
  lock();
  stop_shared_code();
  long result = 0;
  switch (call->number) {
    case SYSCALL_MMAP: result = map(slot, call); break;
    case SYSCALL_MUNMAP: result = unmap(slot, call); break;
    case SYSCALL_MREMAP: result = remap(slot, call); break;
    default: result = change_protection(slot, call);
  }
  unlock();
  return result;
}
