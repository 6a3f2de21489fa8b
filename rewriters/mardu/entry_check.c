// Judges the target of an indirect branch that the cache does not hold.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

enum { CACHE_WAYS = 8, DEEPEST_CALLEE = 8 << 20, FAMILY_BITS = BRANCH_SWITCHES_STACK - 1 };
enum verdict { REFUSED, ADMITTED, ADMITTED_FOR_NOW };

struct branch {
  const struct placed_module* module;
  uint32_t tag;
  uintptr_t sp, link;
};

static const struct checked_function* function_at(const struct placed_module* module,
                                                  uintptr_t address) {
  const struct checked_function* function =
      find_entry(module, module->record->functions, sizeof *function, address - module->image);
  return function != NULL && holds(module, function->code, address) ? function : NULL;
}

static int is_unprotected_code(struct process* process, uintptr_t address) {
  const struct placed_module* module = placed_module_at(process, address);
  if (module == NULL) return is_in_loaded_file(address);
  return is_near_code(process, address) && function_at(module, address - 1) == NULL;
}

// A return clears its entry. So a frame is live if a callee of its function still has one below it,
// or if something that keeps no entries, such as a signal, stands in between.
static int is_live(struct process* process, const struct placed_module* module, uint32_t family,
                   uintptr_t sp) {
  const uintptr_t hidden = (uintptr_t)process + HIDDEN_BELOW;
  for (uintptr_t depth = 0; depth < DEEPEST_CALLEE; depth += sizeof(uintptr_t)) {
    const uintptr_t entry = *mirror_entry(hidden, sp - depth);
    if (entry == 0) continue;
    const struct checked_function* caller = function_at(module, entry - 1);
    if (caller != NULL ? caller->family == family
                       : entry == hidden || is_unprotected_code(process, entry)) {
      return 1;
    }
  }
  return 0;
}

static enum verdict judge(struct process* process, const struct branch* branch, uintptr_t address) {
  const struct placed_module* module = placed_module_at(process, address);
  if (module == NULL) return ADMITTED;
  if (address - module->image >= module->record->runtime.begin) return REFUSED;
  const struct checked_function* function = function_at(module, address);
  if (function == NULL) return ADMITTED;

  const struct target* target =
      find_entry(module, module->record->targets, sizeof *target, address - module->image);
  uint32_t admits =
      target != NULL && module->image + target->address == address ? target->admits : 0;
  const int is_label = (admits & ADMITS_OWN_JUMPS) != 0;
  if (function->open) admits |= ADMITS_OWN_JUMPS;
  if ((admits & ADMITS_CALLS) != 0) return ADMITTED;
  if ((branch->tag & BRANCH_CALLS) != 0) return REFUSED;

  if ((admits & ADMITS_OWN_JUMPS) != 0 && module == branch->module &&
      function->family == (branch->tag & FAMILY_BITS)) {
    return ADMITTED;
  }
  // These must not be cached, since branches without labels share a part of the cache with calls.

  if ((admits & ADMITS_JUMPS) != 0 || (is_label && (branch->tag & BRANCH_SWITCHES_STACK) != 0)) {
    return ADMITTED_FOR_NOW;
  }
  if ((admits & ADMITS_RESUMING) == 0) return REFUSED;
  if ((branch->tag & BRANCH_SWITCHES_STACK) == 0 && branch->link == address)
    return ADMITTED_FOR_NOW;
  return (process->flags & LAYOUT_CHECKS_RETURNS) == 0 ||
                 is_live(process, module, function->family, branch->sp)
             ? ADMITTED_FOR_NOW
             : REFUSED;
}

void check_target(struct saved_registers* registers) {
  struct process* process = this_process();
  const uintptr_t address = registers->extra[0] & ((UINT64_C(1) << 48) - 1);  // it may be signed
  const uint32_t tag = registers->extra[1];
  const uint32_t salt =
      (tag & BRANCH_CALLS) != 0
          ? 0
          : salt_of(tag & FAMILY_BITS, this_layout.labeled_families, this_layout.first_salt);
  uintptr_t* ways =
      (uintptr_t*)(hidden_address() - TARGET_CACHE_DISTANCE) + salt + (uint16_t)address;
  int way = 0;
  for (; way < CACHE_WAYS && ways[way] != 0; ++way) {
    if (ways[way] == address) return;
  }
  // Inserted code may have spilled below the program's stack pointer.
  const struct branch branch = {placed_module_at(process, (uintptr_t)&this_layout), tag,
                                (uintptr_t)(registers->extra + 2) + RED_ZONE + (RED_ZONE ? 0 : 16),
                                link_register(registers)};
  const enum verdict verdict = judge(process, &branch, address);
  if (verdict == REFUSED) {
    stop("mardu: an indirect branch leads to no function, label or live frame", stub_of(registers));
  }
  if (verdict == ADMITTED && way < CACHE_WAYS) ways[way] = address;
}
