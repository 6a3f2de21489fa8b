// The calls that are none of the program's: the vDSO's, and those of a defense that is stacked.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/monitor/tracing.h"

enum { MOST_MODULES = 1024, SITES_AT_ONCE = 128 };

// By module, as its file has it: from the first system call of the defense's runtime to the last.
static struct hook_range runtimes[MOST_MODULES];

void note_defense_sites(uint32_t module, const struct listed_site* sites, size_t count) {
  for (size_t i = 0; i < count && module < MOST_MODULES; ++i) {
    if ((sites[i].flags & SITE_IS_DEFENSES) == 0) continue;
    if (runtimes[module].end == 0) runtimes[module].begin = sites[i].address;
    runtimes[module].end = sites[i].address + sites[i].after;
  }
}

static void read_sites(const struct file* file, const struct section* list, uint32_t module) {
  struct listed_site sites[SITES_AT_ONCE];
  for (uint64_t done = 0; done < list->size; done += sizeof sites) {
    const size_t size = list->size - done < sizeof sites ? list->size - done : sizeof sites;
    note_defense_sites(module, sites,
                       file->read(file, sites, list->offset + done, size) / sizeof *sites);
  }
}

void note_defense_in(const struct file* file) {
  struct file_header header;
  struct section section = {0};
  if (runtimes[policy->program].end == 0 ||
      file->read(file, &header, 0, sizeof header) != sizeof header) {
    return;
  }
  for (size_t i = 0; i < header.section_count && section.type != SITES_SECTION; ++i) {
    file->read(file, &section, header.sections + (i * sizeof section), sizeof section);
  }
  for (uint32_t module = 0; section.type == SITES_SECTION && module < policy->modules.count;
       ++module) {
    if (is_module(&ROWS(policy, struct module, policy->modules)[module], file)) {
      read_sites(file, &section, module);
    }
  }
}

static int is_made_by_vdso(long number) {
#ifdef SYS_time
  if (number == SYS_time) return 1;
#endif
  return number == SYS_clock_gettime || number == SYS_clock_getres || number == SYS_gettimeofday ||
         number == SYS_getcpu || number == SYS_getrandom || number == SYS_rt_sigreturn;
}

int is_exempt(const struct tracee* tracee, uintptr_t pc) {
  const struct region* region = region_at(space_of(tracee), pc - 1);
  if (region == NULL || region->module == FOREIGN || region->module >= MOST_MODULES) return 0;
  if (region->module == DEFENSE) return is_made_by_vdso(tracee->number);
  const struct hook_range runtime = runtimes[region->module];
  return pc - 1 - region->bias - runtime.begin < runtime.end - runtime.begin;
}
