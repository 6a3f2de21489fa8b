// Numbers the program's call sites, and learns how long the objects from each one live (§4.4.3).
//
// A site counts once for each size class, since a wrapper such as xmalloc serves many types. Time
// is counted in allocations.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { SITE_BITS = 13, SITES = 1 << SITE_BITS, UNKNOWN_SITE = SITES };
enum { BRIEF_LIFE = 64, PASSING_LIFE = 4096, MEMORY = 1 << 14 };
enum { LASTING, PASSING, BRIEF };

static struct site {
  uintptr_t address;
  uint16_t kind, made, passed, freed_soon;  // the counts are halved now and then
} sites[SITES + 1];
static unsigned count;
static uint16_t now;

site_number number_site(uintptr_t address, unsigned kind) {
  const uint64_t hash = (address + ((uint64_t)kind << 48)) * UINT64_C(0x9e3779b97f4a7c15);
  for (size_t number = hash >> (64 - SITE_BITS);; number = (number + 1) % SITES) {
    struct site* site = &sites[number];
    if (number == 0) continue;
    if (site->address == address && site->kind == kind) return number;
    if (site->address != 0) continue;
    if (count == SITES / 4 * 3) return UNKNOWN_SITE;
    ++count;
    *site = (struct site){.address = address, .kind = kind};
    return number;
  }
}

uintptr_t address_of_site(site_number site) { return sites[site].address; }

unsigned predict_lifetime(site_number number) {
  const struct site* site = &sites[number];
  if (2 * site->freed_soon > site->made) return BRIEF;
  return 2 * site->passed > site->made ? PASSING : LASTING;
}

static void forget_half(struct site* site) {
  site->made /= 2;
  site->passed /= 2;
  site->freed_soon /= 2;
}

struct object begin_life(site_number site, size_t size) {
  if (++sites[site].made == MEMORY) forget_half(&sites[site]);
  return (struct object){.size = size, .made_at = site, .birth = ++now};
}

void end_life(const struct object* object) {
  struct site* site = &sites[object->made_at];
  // The clock wraps, so one in 16 of the long lives looks short. That is too few to tip a site.
  const uint16_t age = now - object->birth;
  site->freed_soon += age < BRIEF_LIFE;
  if (age < PASSING_LIFE && ++site->passed == MEMORY) forget_half(site);
}
