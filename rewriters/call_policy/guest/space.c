// Other threads read the regions while one changes them, so a region's end is written last.
// SPDX-License-Identifier: MIT
#include "rewriters/call_policy/guest/space.h"

const void* find_record(const struct policy* policy, struct table table, size_t size,
                        uint64_t key) {
  const char* records = ROWS(policy, char, table);
  size_t low = 0;
  for (size_t high = table.count; low < high;) {
    const size_t middle = (low + high) / 2;
    const uint32_t* record = (const uint32_t*)(records + (middle * size));
    if (*record == key) return record;
    if (*record < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return NULL;
}

static void add_region(struct space* space, struct region added) {
  struct region *spare = NULL, *end = space->regions + space->count;
  for (struct region* old = space->regions; old < end; ++old) {
    const int was_unmapped = old->module >= 0 && old->begin < added.end && added.begin < old->end;
    if (was_unmapped) __atomic_store_n(&old->end, 0, __ATOMIC_SEQ_CST);
    if (old->end == 0) spare = old;
  }
  for (struct region* old = space->regions; added.module == FOREIGN && old < end; ++old) {
    if (old->module != FOREIGN || old->begin > added.end || added.begin > old->end) continue;
    if (added.begin < old->begin) old->begin = added.begin;
    if (added.end > old->end) old->end = added.end;
    return;
  }
  if (spare == NULL && space->count < MOST_REGIONS) spare = &space->regions[space->count++];
  if (spare == NULL) {
    space->is_full = 1;
    return;
  }
  spare->begin = added.begin;
  spare->bias = added.bias;
  spare->module = added.module;
  __atomic_store_n(&spare->end, added.end, __ATOMIC_SEQ_CST);
}

void add_module(const struct policy* policy, struct space* space, uint32_t module, uintptr_t bias) {
  const struct module* known = &ROWS(policy, struct module, policy->modules)[module];
  add_region(space, (struct region){bias + known->begin, bias + known->end, bias, module});
}

void add_own_code(struct space* space, uintptr_t begin, uintptr_t end) {
  add_region(space, (struct region){begin, end, 0, DEFENSE});
}

void add_foreign_code(struct space* space, uintptr_t begin, uintptr_t end) {
  add_region(space, (struct region){begin, end, 0, FOREIGN});
}

// Foreign regions only ever grow, so a module that lies in one counts first.
const struct region* region_at(const struct space* space, uintptr_t address) {
  const struct region* found = NULL;
  for (const struct region* next = space->regions; next < space->regions + space->count; ++next) {
    if (address >= __atomic_load_n(&next->end, __ATOMIC_ACQUIRE) || address < next->begin) continue;
    if (next->module != FOREIGN) return next;
    found = next;
  }
  return found;
}

int is_foreign(const struct space* space, uintptr_t address) {
  const struct region* region = region_at(space, address);
  return region != NULL ? region->module == FOREIGN : space->is_full;
}

int is_widened(const struct policy* policy, const struct space* space, unsigned long number) {
  return holds_call(&policy->granted, number) || holds_call(&space->widened, number);
}

int is_callable(const struct policy* policy, const struct space* space, unsigned long number,
                uintptr_t pc) {
  if (holds_call(&policy->allowed, number) || is_widened(policy, space, number)) return 1;
  const struct region* region = region_at(space, pc - 1);
  if (region == NULL || region->module < 0) return is_foreign(space, pc - 1);
  if (region->module == policy->loader && holds_call(&policy->loaders, number)) return 1;
  const struct module* module = &ROWS(policy, struct module, policy->modules)[region->module];
  const struct open_site* site =
      find_record(policy, module->open_sites, sizeof *site, pc - region->begin);
  return site != NULL && (!site->needs_foreign_code || space->has_foreign_files);
}
