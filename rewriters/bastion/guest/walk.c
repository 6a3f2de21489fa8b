// SPDX-License-Identifier: MIT
#include "rewriters/bastion/guest/walk.h"

#include "guest.h"

static const struct module* module_of(const struct policy* policy, const struct region* region) {
  if (region == NULL || region->module < 0) return NULL;
  return &ROWS(policy, struct module, policy->modules)[region->module];
}

const struct place* place_at(const struct suspect* suspect, uintptr_t pc, uintptr_t* bias) {
  const struct region* region = region_at(suspect->space, pc - 1);
  const struct module* module = module_of(suspect->policy, region);
  if (module == NULL) return NULL;
  *bias = region->bias;
  return find_record(suspect->policy, module->places, sizeof(struct place), pc - region->begin);
}

static const struct frame_rule* rule_of(const struct policy* policy, const struct place* place) {
  return &ROWS(policy, struct frame_rule, policy->rules)[place->rule];
}

static int read_word(const struct suspect* suspect, uintptr_t address, uintptr_t* word) {
  return suspect->read(suspect, word, address, sizeof *word) == sizeof *word;
}

// In a frame that has not kept its caller's frame pointer, the cursor's is this.
#define LOST UINTPTR_MAX

static int can_step(const struct frame_rule* rule, const struct cursor* cursor) {
  return rule->kind == FRAME_ABOVE_STACK_POINTER ||
         (rule->kind == FRAME_ABOVE_FRAME_POINTER && cursor->fp != LOST);
}

int step_out(const struct suspect* suspect, const struct place* place, struct cursor* cursor) {
  const struct frame_rule* rule = rule_of(suspect->policy, place);
  if (!can_step(rule, cursor)) return 0;
  const uintptr_t base = rule->kind == FRAME_ABOVE_STACK_POINTER ? cursor->sp : cursor->fp;
  struct cursor caller = {cursor->link, base + rule->distance, cursor->fp, 0};
  if (rule->return_address != IN_ITS_REGISTER &&
      !read_word(suspect, caller.sp + rule->return_address, &caller.pc)) {
    return 0;
  }
  if (rule->frame_pointer == NOT_KEPT) {
    caller.fp = LOST;
  } else if (rule->frame_pointer != IN_ITS_REGISTER) {
    if (!read_word(suspect, caller.sp + rule->frame_pointer, &caller.fp)) return 0;
    if (caller.fp == LOST) caller.fp = 0;  // or writing it there would end the walk
  }
  caller.pc = plain_return_address(caller.pc);
  *cursor = caller;
  return 1;
}

// Signal handlers, callbacks of foreign code and new contexts return to no call that is known.
static int may_follow_pointer(const struct suspect* suspect, uintptr_t pc) {
  if (pc == 0) return 1;
  const struct region* region = region_at(suspect->space, pc);
  const struct module* module = module_of(suspect->policy, region);
  if (module == NULL) return region != NULL || is_foreign(suspect->space, pc - 1);
  if (pc - region->begin >= module->added) return 1;
  return find_record(suspect->policy, module->taken, sizeof(uint32_t), pc - region->begin) != NULL;
}

enum entrance climb(const struct suspect* suspect, struct walk* walk) {
  const struct policy* policy = suspect->policy;
  const struct function* functions = ROWS(policy, struct function, policy->functions);
  const uint32_t left = walk->place->function;
  walk->callee = &functions[left];
  walk->callee_bias = walk->bias;
  if ((walk->callee->flags & (STARTS_PROGRAM | BINDS_LAZILY)) != 0 ||
      !can_step(rule_of(policy, walk->place), &walk->cursor)) {
    return UNTRACEABLY;
  }
  if (!step_out(suspect, walk->place, &walk->cursor)) return WRONGLY;

  const struct place* call = walk->place = place_at(suspect, walk->cursor.pc, &walk->bias);
  if (call != NULL && call->callee == CALLS_INDIRECTLY) return INDIRECTLY;
  if (call != NULL && call->callee >= 0) {
    const struct function* called = &functions[call->callee];
    const int may_be_replaced =
        (called->flags & CROSSES_MODULES) != 0 && suspect->space->is_interposed;
    const int may_jump = may_be_replaced || (called->flags & JUMPS_INDIRECTLY) != 0;
    const struct tail* tail = find_record(policy, called->tails, sizeof *tail, left);
    if (tail != NULL) {
      // If it can come by a pointer too, its parameters may be anything.
      const int is_only_way =
          !may_be_replaced && !(may_jump && may_be_pointed_to(suspect, walk->callee));
      walk->passed = is_only_way ? &ROWS(policy, struct value_row, policy->rows)[tail->row] : NULL;
      return DIRECTLY;
    }
    if (may_jump) return INDIRECTLY;
  }
  return may_follow_pointer(suspect, walk->cursor.pc) ? INDIRECTLY : WRONGLY;
}
