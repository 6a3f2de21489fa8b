// Chooses the window around a site, builds its trampoline, and patches the code.
//
// The instructions keep their sizes in the trampoline, so an address translates both ways.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

#define CALL_OFFSET ((size_t)(hook_template_call - hook_template))
#define RETURN_OFFSET ((size_t)(hook_template_return - hook_template))
#define PROLOGUE_OFFSET ((size_t)(hook_function_template_end - hook_function_template))

struct plan {
  struct window window;
  struct detour detour;
  int by_trap;
};

static uintptr_t begin_of(const struct detour* detour) { return detour->site - detour->before; }
static uintptr_t end_of(const struct detour* detour) {
  return detour->site + detour->size + detour->after;
}
static size_t changed_size(const struct detour* detour) {
  const size_t size = end_of(detour) - begin_of(detour);
  return size > detour->patch_size ? size : detour->patch_size;
}

// Whatever else leads to the site finds a trap there.
static void write_patch(const struct detour* detour, uint8_t* window) {
  if (detour->before >= detour->patch_size) memset(window + detour->before, TRAP_FILLER, TRAP_SIZE);
  memcpy(window, detour->patch, detour->patch_size);
}

static int write_way_back(struct plan* plan, uint8_t* code, const uint8_t* limit) {
  const struct window* window = &plan->window;
  if (code + LONGEST_EXIT > limit) return 0;
  plan->detour.leaves_by_trap = write_exit(window, code) == 0;
  if (plan->detour.leaves_by_trap) memset(code, TRAP_FILLER, TRAP_SIZE);
  return 1;
}

static void adopt(struct plan* plan, struct detour* detour, uintptr_t trampoline, void* target) {
  memcpy(plan->detour.original, (const void*)plan->window.begin, changed_size(&plan->detour));
  *detour = plan->detour;
  *trampoline_word(trampoline, TRAMPOLINE_TARGET) = (uintptr_t)target;
}

static int fill_for_site(struct detour* detour, uintptr_t trampoline, void* context) {
  struct plan* plan = context;
  const struct window* window = &plan->window;
  uint8_t *start = (uint8_t*)trampoline, *code = start + CALL_OFFSET - plan->detour.before;
  if (!plan->by_trap) {
    plan->detour.patch_size = write_entry(window, (uintptr_t)code, plan->detour.patch);
    if (plan->detour.patch_size == 0) return 0;
  }
  memcpy(start, hook_template, TRAMPOLINE_TARGET);
  uintptr_t at = window->begin;
  for (unsigned i = 0; i < window->count; at += window->instructions[i++].size) {
    const struct decoded* instruction = &window->instructions[i];
    if (at == plan->detour.site) {
      code = start + RETURN_OFFSET;
    } else if (write_moved(at, instruction, code) == instruction->size) {
      code += instruction->size;
    } else {
      return 0;
    }
  }
  if (!write_way_back(plan, code, start + TRAMPOLINE_TARGET)) return 0;
  // The signal's frame must not land on what the program keeps just below its stack pointer.
  if (plan->detour.leaves_by_trap && plan->detour.after == 0)
    memset(start + (hook_template_back - hook_template), TRAP_FILLER, TRAP_SIZE);
  adopt(plan, detour, trampoline, (void*)hook_enter);
  return 1;
}

static int add_instruction(struct window* window) {
  struct decoded* instruction = &window->instructions[window->count++];
  decode_at(window->end, window->limit, instruction);
  window->end += instruction->size;
  return instruction->flow != FLOW_INVALID && !instruction->prefix;
}

// The next instruction may be a return. Any other transfer would change its size.
static int open_window(struct plan* plan, const struct site* site, int before, int after) {
  struct window* window = &plan->window;
  struct detour* detour = &plan->detour;
  detour->before = detour->after = detour->patch_size = 0;
  for (int i = 0; i < before; ++i) detour->before += site->before[i];
  window->begin = window->end = site->address - detour->before;
  window->count = 0;
  for (int i = 0; i <= before; ++i) {
    if (!add_instruction(window) || (i < before && window->instructions[i].flow != FLOW_NEXT))
      return 0;
  }
  detour->size = window->end - site->address;
  detour->kind = window->instructions[before].flow == FLOW_SYSCALL ? DETOUR_CALL : DETOUR_COUNTER;
  if (after) {
    if (!add_instruction(window)) return 0;
    const struct decoded* next = &window->instructions[before + 1];
    detour->after = next->size;
    if (next->flow != FLOW_NEXT && next->flow != FLOW_RETURN) return 0;
    if (next->size > site->after || RETURN_OFFSET + next->size > TRAMPOLINE_TARGET - LONGEST_EXIT)
      return 0;
  }
  return detour->before <= CALL_OFFSET && (plan->by_trap || has_room(window));
}

// A thread may still be in the trampoline of code that was rewritten, so that is never given away.
static struct detour* revive(const struct plan* plan) {
  const struct detour* wanted = &plan->detour;
  for (struct detour* old = NULL; (old = next_detour(old, wanted->site, wanted->site + 1));) {
    if (old->state == DETOUR_UNDONE && old->kind == wanted->kind && old->before == wanted->before &&
        old->after == wanted->after && (old->patch_size == 0) == plan->by_trap &&
        same_bytes(old->original, (const void*)begin_of(old), changed_size(old))) {
      set_state(old, DETOUR_LIVE);
      return old;
    }
  }
  return NULL;
}

static struct detour* try_window(struct plan* plan, const struct site* site, int before, int after,
                                 const struct code* room) {
  if (!open_window(plan, site, before, after) || plan->window.begin < room->begin) return NULL;
  if (plan->window.end > room->end && !plan->by_trap) return NULL;
  if (after && plan->window.begin + LONGEST_PATCH > room->end) return NULL;
  struct detour* detour = room->is_generated ? revive(plan) : NULL;
  return detour != NULL ? detour : take_trampoline(site->address, fill_for_site, plan);
}

// No patch leaves `room`.
static struct detour* make_detour(const struct site* site, const struct code* room,
                                  uintptr_t limit) {
  const int stands_alone = room->stands_alone || (site->flags & SITE_STANDS_ALONE) != 0;
  struct plan plan;
  memset(&plan, 0, sizeof plan);
  plan.window.limit = limit;
  if (stands_alone) {
    struct decoded instruction;
    decode_at(site->address, limit, &instruction);
    plan.window.limit = site->address + instruction.size;
  }
  plan.window.is_closed = site->is_closed;
  plan.detour.site = site->address;
  plan.detour.flags = room->flags;
  if ((site->flags & SITE_IS_DEFENSES) != 0) plan.detour.flags |= REWRITELAB_FROM_DEFENSE;

  seek_pool_near(site->address);
  struct detour* detour = try_window(&plan, site, 0, 0, room);
  for (int i = 0; !detour && !stands_alone && i < MOST_BEFORE && site->before[i] != 0; ++i) {
    detour = try_window(&plan, site, i + 1, 0, room);
  }
  if (!detour && !stands_alone) detour = try_window(&plan, site, 0, 1, room);
  plan.by_trap = 1;
  if (!detour) detour = try_window(&plan, site, 0, 0, room);
  if (!detour) fail("there is no room for a trampoline");
  return detour;
}

void patch_sites(const struct code* code, struct sites sites) {
  while (sites.count != 0 && sites.all[0].verdict != IS_CODE) ++sites.all, --sites.count;
  while (sites.count != 0 && sites.all[sites.count - 1].verdict != IS_CODE) --sites.count;
  if (sites.count == 0) return;
  const uintptr_t first = sites.all[0].address, last = sites.all[sites.count - 1].address;
  const uintptr_t begin =
      first - code->begin < LONGEST_WINDOW ? code->begin : first - LONGEST_WINDOW;
  const uintptr_t end = code->end - last < LONGEST_WINDOW ? code->end : last + LONGEST_WINDOW;
  // Other threads may be running in a library, and must not yet in generated code.
  protect(begin & -fixed.page, end, code->is_generated ? PROTECT_READ_WRITE : PROTECT_ALL);

  struct code room = *code;
  for (const struct site* site = sites.all; site < sites.all + sites.count; ++site) {
    if (site->verdict != IS_CODE) continue;
    const struct site* next = site + 1;
    while (next < sites.all + sites.count && next->verdict != IS_CODE) ++next;
    room.end = next < sites.all + sites.count ? next->address : code->end;
    const struct detour* detour = make_detour(site, &room, code->limit);
    write_patch(detour, (uint8_t*)begin_of(detour));
    room.begin = begin_of(detour) + changed_size(detour);
  }
  close_pools();
  flush_code(begin, end);
  protect(begin & -fixed.page, end, code->protection);
}

static int fill_for_function(struct detour* detour, uintptr_t trampoline, void* context) {
  struct plan* plan = context;
  const struct window* window = &plan->window;
  uint8_t *start = (uint8_t*)trampoline, *code = start + PROLOGUE_OFFSET;
  if (!plan->by_trap) {
    plan->detour.patch_size = write_entry(window, trampoline, plan->detour.patch);
    if (plan->detour.patch_size == 0) return 0;
  }
  memcpy(start, hook_function_template, PROLOGUE_OFFSET);
  uintptr_t at = window->begin;
  for (unsigned i = 0; i < window->count; at += window->instructions[i++].size) {
    const size_t size = write_moved(at, &window->instructions[i], code);
    if (size == 0) return 0;
    code += size;
  }
  if (!write_way_back(plan, code, start + TRAMPOLINE_TARGET)) return 0;
  adopt(plan, detour, trampoline, start + PROLOGUE_OFFSET);
  return 1;
}

// A call may only come last: an unwinder could not pass its return address.
static struct detour* detour_function(uintptr_t function, size_t room, uintptr_t limit) {
  struct plan plan;
  memset(&plan, 0, sizeof plan);
  plan.window = (struct window){function, function, limit, .is_prologue = 1};
  plan.detour.site = function;
  plan.detour.kind = DETOUR_FUNCTION;
  seek_pool_near(function);
  struct window* window = &plan.window;
  struct detour* detour = NULL;
  while (!detour && window->count < MOST_IN_WINDOW && add_instruction(window) &&
         window->end - function <= room) {
    const struct decoded* last = &window->instructions[window->count - 1];
    plan.detour.size = window->end - function;
    if (has_room(window)) detour = take_trampoline(function, fill_for_function, &plan);
    if (ends_run(last) || last->flow == FLOW_CALL || last->flow == FLOW_INDIRECT_CALL) break;
  }
  if (detour != NULL) return detour;
  window->end = function;
  window->count = 0;
  if (!add_instruction(window)) return NULL;
  plan.detour.size = window->end - function;
  plan.detour.patch_size = 0;
  plan.by_trap = 1;
  return take_trampoline(function, fill_for_function, &plan);
}

// A function with two names may be hooked under both, and the second then calls the first.
int patch_function(uintptr_t function, size_t room, uintptr_t limit, function_found* replace,
                   void* context) {
  struct detour* detour = NULL;
  while ((detour = next_detour(detour, function, function + 1)) != NULL) {
    if (detour->kind == DETOUR_FUNCTION && detour->state == DETOUR_LIVE) break;
  }
  if (detour != NULL) open_pool_of(detour);
  if (detour == NULL) detour = detour_function(function, room, limit);
  if (detour == NULL) return 0;
  uintptr_t* target = trampoline_word(trampoline_of(detour), TRAMPOLINE_TARGET);
  *target = (uintptr_t)replace((void*)*target, context);
  write_patch(detour, (uint8_t*)function);
  return 1;
}

void undo_detours(uintptr_t begin, uintptr_t end) {
  for (struct detour* detour = NULL; (detour = next_detour(detour, begin, end)) != NULL;) {
    if (detour->state != DETOUR_LIVE) continue;
    // Only a trap stands at the very end of a page.
    uint8_t patched[LONGEST_WINDOW], *window = (uint8_t*)begin_of(detour);
    const size_t size = detour->patch_size == 0 ? TRAP_SIZE : changed_size(detour);
    write_patch(detour, memcpy(patched, detour->original, sizeof patched));
    if (same_bytes(window, patched, size)) memcpy(window, detour->original, size);
    set_state(detour, DETOUR_UNDONE);
  }
  seal_detours();
}

static const struct detour* detour_around(uintptr_t address, enum detour_state state) {
  const struct detour* detour = NULL;
  while ((detour = next_detour(detour, address - LONGEST_WINDOW, address + LONGEST_WINDOW))) {
    if (detour->state == state && address >= begin_of(detour) && address < end_of(detour)) break;
  }
  return detour;
}

static uintptr_t within_trampoline(const struct detour* detour, uintptr_t original) {
  const uintptr_t start = trampoline_of(detour), next = detour->site + detour->size;
  if (detour->kind == DETOUR_FUNCTION) return original == detour->site ? start : original;
  if (original < next) return start + CALL_OFFSET - (detour->site - original);
  return start + RETURN_OFFSET + (original - next);
}

uintptr_t moved_address(uintptr_t original) {
  const struct detour* detour = detour_around(original, DETOUR_LIVE);
  if (detour == NULL || original == begin_of(detour)) return original;
  return within_trampoline(detour, original);
}

uintptr_t original_address(uintptr_t moved) {
  if (!is_trampoline(moved)) {
    // The second half of a far jump.
    const struct detour* far = SECOND_HALF_OF_LINK != 0 ? detour_around(moved, DETOUR_LIVE) : NULL;
    return far != NULL && moved < begin_of(far) + far->patch_size ? begin_of(far) : moved;
  }
  const struct detour* detour = detour_of(moved);
  const size_t offset = moved % TRAMPOLINE_SIZE;
  if (detour->kind == DETOUR_FUNCTION) return moved;
  if (offset < RETURN_OFFSET) return detour->site - (CALL_OFFSET - offset);
  const uintptr_t original = detour->site + detour->size + (offset - RETURN_OFFSET);
  return original < end_of(detour) ? original : end_of(detour);
}

static uintptr_t after_live_trap(uintptr_t pc) {
  const struct detour* detour = detour_around(pc, DETOUR_LIVE);
  const uintptr_t moved = detour != NULL ? within_trampoline(detour, pc) : pc;
  return moved != pc ? moved : 0;
}

// Another thread may have taken the trap away since, or be putting it back.
static uintptr_t after_changing_trap(uintptr_t pc) {
  lock();
  uintptr_t next = after_live_trap(pc);
  const struct detour* detour = NULL;
  while (next == 0 && (detour = next_detour(detour, pc - LONGEST_WINDOW, pc + 1)) != NULL) {
    const int is_inside =
        pc == detour->site || (pc == detour->site + detour->size && detour->after != 0);
    if (is_inside &&
        same_bytes((const void*)pc, detour->original + (pc - begin_of(detour)), TRAP_SIZE))
      next = pc;
  }
  unlock();
  return next;
}

uintptr_t after_trap(uintptr_t pc) {
  const uint8_t trap[] = {TRAP_FILLER, TRAP_FILLER, TRAP_FILLER, TRAP_FILLER};
  if (is_trampoline(pc)) {
    const struct detour* detour = detour_of(pc);
    const int is_ours = detour->leaves_by_trap && same_bytes((const void*)pc, trap, TRAP_SIZE);
    return is_ours ? end_of(detour) : 0;
  }
  const uintptr_t next = after_live_trap(pc);
  if (next != 0 || next_detour(NULL, pc - LONGEST_WINDOW, pc + 1) == NULL) return next;
  return after_changing_trap(pc);
}
