// Gives a module's bodies their places, and translates between those and the template.
// SPDX-License-Identifier: MIT
#include "rewriters/randomization/state.h"

// Large blocks are made of these where the kernel has them: they are far quicker to map and to run.
enum { HUGE_PAGE = 2 << 20 };

const void* find_entry(const struct placed_module* module, struct span table, size_t entry_size,
                       uintptr_t offset) {
  const uint8_t* entries = (const uint8_t*)(module->image + table.begin);
  size_t low = 0;
  for (size_t high = (table.end - table.begin) / entry_size; low < high;) {
    const size_t middle = (low + high) / 2;
    if (*(const uint32_t*)(entries + (middle * entry_size)) <= offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low == 0 ? NULL : entries + ((low - 1) * entry_size);
}

static int code_protection(const struct process* process) {
  return (process->flags & LAYOUT_EXECUTE_ONLY) != 0 ? PROTECT_EXECUTE : PROTECT_READ_EXECUTE;
}

static void protect_span(const struct placed_module* module, struct span span, int protection) {
  protect(module->image + span.begin, module->image + span.end, protection);
}

static void protect_segments(const struct process* process, const struct placed_module* module,
                             int protection) {
  for (const struct span* segment = TABLE(span, module, segments);
       segment < TABLE_END(span, module, segments); ++segment) {
    const uintptr_t begin = module->image + segment->begin, end = module->image + segment->end;
    if (protection != PROTECT_ALL && (process->flags & LAYOUT_SCATTERS) != 0)
      flush_code(begin, end);
    protect(begin & -process->page_size, end, protection);
  }
}

void protect_in_place(const struct process* process, const struct placed_module* module) {
  protect_span(module, module->record->stubs, code_protection(process));
  if ((process->flags & LAYOUT_EXECUTE_ONLY) == 0) return;
  const uintptr_t page = process->page_size;
  for (const struct span* span = TABLE(span, module, pure_code);
       span < TABLE_END(span, module, pure_code); ++span) {
    protect((module->image + span->begin + page - 1) & -page, (module->image + span->end) & -page,
            PROTECT_EXECUTE);
  }
}

// Returns where the first unit goes. A block starts with a mark, by which relatives know it.
static uintptr_t choose_places(struct process* process, struct placed_module* module) {
  const struct unit* units = TABLE(unit, module, units);
  const struct span region = module->record->region;
  const uint32_t count = module->unit_count - 1, size = units[count + 1].begin - units[1].begin;
  struct generator* generator = &process->generator;
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t other =
        (process->flags & LAYOUT_SHUFFLES) != 0 ? draw_below(generator, i + 1) : i;
    module->order[i] = module->order[other];
    module->order[other] = i + 1;
  }
  const uint32_t choices = (region.end - region.begin - size) / UNIT_ALIGNMENT;
  const uint32_t first = region.begin + (UNIT_ALIGNMENT * (1 + draw_below(generator, choices)));
  uint32_t place = first;
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t unit = module->order[i];
    module->previous[unit] = module->shifts[unit];
    module->shifts[unit] = (int32_t)(place - units[unit].begin);
    place += units[unit + 1].begin - units[unit].begin;
  }
  const uintptr_t page = size < HUGE_PAGE / 2 ? process->page_size : HUGE_PAGE;
  module->block = (module->image + first - UNIT_ALIGNMENT) & -page;
  module->block_end = (module->image + place + page - 1) & -page;
  if (module->block < module->image + region.begin) module->block = module->image + region.begin;
  if (module->block_end > module->image + region.end)
    module->block_end = module->image + region.end;
  return module->image + first;
}

static void copy_units(const struct placed_module* module, uintptr_t first, uintptr_t hidden) {
  const struct unit* units = TABLE(unit, module, units);
  const struct fixup* fixups = TABLE(fixup, module, fixups);
  const int32_t* shifts = module->shifts;
  const uintptr_t image = module->image;
  for (uint32_t unit = 1; unit < module->unit_count; ++unit) {
    const intptr_t shift = shifts[unit];
    const uint64_t* from = (const uint64_t*)(image + units[unit].begin);
    const uint64_t* end = (const uint64_t*)(image + units[unit + 1].begin);
    for (uint64_t* to = (uint64_t*)((uintptr_t)from + shift); from < end; from += 2, to += 2) {
      to[0] = from[0];
      to[1] = from[1];
    }
    const struct fixup* last = fixups + units[unit + 1].first_fixup;
    for (const struct fixup* fixup = fixups + units[unit].first_fixup; fixup < last; ++fixup) {
      uint8_t* code = (uint8_t*)(image + fixup->address + shift);
      if (fixup->target == FIXUP_HIDDEN_ADDRESS) {
        set_hidden_address(code, hidden);
      } else {
        move_link(code, shift, shifts[fixup->target]);
      }
    }
  }
  // Where zeros are instructions, they would lead a wild jump into the first function.
  if (TRAP_BYTE != 0) memset((void*)module->block, TRAP_BYTE, first - module->block);
}

static void map_fixed(uintptr_t begin, uintptr_t end, int protection, int flags) {
  if (is_error(system_call(SYSCALL_MMAP, (long)begin, (long)(end - begin), protection,
                           flags | MAP_AT_ADDRESS, -1, 0))) {
    fail("there is no memory for a new layout");
  }
}

// One call is much cheaper than a fault for each page. Older kernels refuse, which does no harm.
static void populate(const struct placed_module* module, struct span span, int advice) {
  enum { WORTHWHILE = 65536 };
  const uintptr_t begin = (module->image + span.begin) & -4096UL;
  if (span.end - span.begin < WORTHWHILE) return;
  system_call(SYSCALL_MADVISE, (long)begin, (long)(module->image + span.end - begin), advice, 0, 0,
              0);
}

static void fill_block(struct process* process, struct placed_module* module, uintptr_t first) {
  uint64_t mark = draw_below(&process->generator, UINT32_MAX);
  mark = mark << 32 | draw_below(&process->generator, UINT32_MAX);
  if (attach_block(process, module, mark)) return;
  if (!create_shared_block(process, module)) {
    const long size = (long)(module->block_end - module->block);
    map_fixed(module->block, module->block_end, PROTECT_READ_WRITE,
              size < HUGE_PAGE ? MAP_POPULATED_MEMORY : MAP_UNRESERVED_MEMORY);
    if (size >= HUGE_PAGE)
      system_call(SYSCALL_MADVISE, (long)module->block, size, USE_HUGE_PAGES, 0, 0, 0);
  }
  protect_span(module, module->record->bodies, PROTECT_READ);
  if (module->is_new) populate(module, module->record->bodies, POPULATE_FOR_READING);
  copy_units(module, first, (uintptr_t)process + HIDDEN_BELOW);
  __atomic_store_n((uint64_t*)module->block, mark, __ATOMIC_RELEASE);
}

static void mend_stationary(const struct placed_module* module, const struct fixup* fixup,
                            const struct fixup* end) {
  for (; fixup < end; ++fixup) {
    move_link((uint8_t*)(module->image + fixup->address), 0,
              module->shifts[fixup->target] - module->previous[fixup->target]);
  }
}

// No thread may be running. Parked ones can wake in stationary code, so that stays executable.
void place_module(struct process* process, struct placed_module* module) {
  const struct layout_record* record = module->record;
  map_fixed(module->block, module->block_end, PROTECT_NONE, MAP_UNRESERVED_MEMORY);
  start_generator(process, module - process->modules);
  fill_block(process, module, choose_places(process, module));
  protect(module->block, module->block_end, code_protection(process));
  protect_span(module, record->bodies, PROTECT_NONE);

  const struct unit* units = TABLE(unit, module, units);
  const struct fixup* fixups = TABLE(fixup, module, fixups);
  protect_segments(process, module, PROTECT_ALL);
  protect_span(module, record->stubs, PROTECT_ALL);
  for (const struct span* segment = TABLE(span, module, segments);
       module->is_new && segment < TABLE_END(span, module, segments); ++segment) {
    populate(module, *segment, POPULATE_FOR_WRITING);
  }
  module->is_new = 0;
  mend_stationary(module, fixups, fixups + units[1].first_fixup);
  mend_stationary(module, fixups + units[module->unit_count].first_fixup,
                  TABLE_END(fixup, module, fixups));
  flush_code(module->image + record->stubs.begin, module->image + record->stubs.end);
  protect_segments(process, module, PROTECT_READ_EXECUTE);
  protect_in_place(process, module);
}

struct placed_module* placed_module_at(struct process* process, uintptr_t address) {
  for (unsigned i = 0; i < process->module_count; ++i) {
    struct placed_module* module = &process->modules[i];
    if (address - module->image < module->record->region.end) return module;
  }
  return NULL;
}

static struct placed_module* scattered_module_at(uintptr_t address) {
  return (this_layout.flags & LAYOUT_SCATTERS) != 0 && hidden_address() != 0
             ? placed_module_at(this_process(), address)
             : NULL;
}

uintptr_t to_template(uintptr_t address) {
  const struct placed_module* module = scattered_module_at(address);
  if (module == NULL || address < module->block || address >= module->block_end) return address;
  const struct unit* units = TABLE(unit, module, units);
  for (size_t low = 0, high = module->unit_count - 1; low < high;) {
    const size_t middle = (low + high) / 2;
    const uint32_t unit = module->order[middle];
    const uintptr_t unshifted = address - module->shifts[unit];
    if ((intptr_t)(unshifted - module->image) < units[unit].begin) {
      high = middle;
    } else if (unshifted - module->image >= units[unit + 1].begin) {
      low = middle + 1;
    } else {
      return unshifted;
    }
  }
  return address;
}

uintptr_t from_template(uintptr_t address) {
  const struct placed_module* module = scattered_module_at(address);
  if (module == NULL || !holds(module, module->record->bodies, address)) return address;
  const struct unit* unit =
      find_entry(module, module->record->units, sizeof *unit, address - module->image);
  const size_t number = unit - TABLE(unit, module, units);
  return number < module->unit_count ? address + module->shifts[number] : address;
}

uintptr_t start_of_link(uintptr_t address) {
  const struct placed_module* module =
      SECOND_HALF_OF_LINK != 0 ? scattered_module_at(address) : NULL;
  if (module == NULL) return address;
  const uintptr_t first = address - SECOND_HALF_OF_LINK - module->image;
  const struct fixup* fixup = find_entry(module, module->record->fixups, sizeof *fixup, first);
  return fixup != NULL && fixup->address == first ? address - SECOND_HALF_OF_LINK : address;
}

// Only a far jump leaves a body's address in a register, and only in a dead one. Low addresses are
// too much like ordinary numbers to be told from them.
void clear_body_addresses(struct signal_context* context) {
  for (int i = 0; SECOND_HALF_OF_LINK != 0 && i < GENERAL_REGISTERS; ++i) {
    const struct placed_module* module = scattered_module_at(context->general[i]);
    if (module == NULL || module->image < UINT32_MAX) continue;
    if (holds(module, module->record->region, context->general[i])) context->general[i] = 0;
  }
}
