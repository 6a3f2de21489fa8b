// Tells system calls from data and from operands that spell the same bytes.
//
// A site is code if the branches of a function lead to it. Where no table names a function, as in
// stripped assembly and generated code, the instructions around it must make sense of it.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

// As many clean instructions in a row as the rewriter's own analysis asks for.
enum { CONVINCING_LENGTH = 6, LOOK_BACK = 256, LOOK_AHEAD = 12, NEARBY = 2048 };

static struct sites found;
static size_t capacity;

static struct site* add_site(uintptr_t address) {
  if (found.count == capacity) found.all = grow(found.all, &capacity, sizeof *found.all);
  struct site* site = &found.all[found.count++];
  *site = (struct site){.address = address};
  return site;
}

static void start_finding(const struct code* code) {
  found.count = 0;
  start_exploring(code);
}

static uintptr_t next_candidate(uintptr_t begin, uintptr_t end, uintptr_t limit) {
  return find_site_bytes(begin, end, limit, fixed.plugin.on_counter != NULL);
}

static void add_candidates(uintptr_t begin, uintptr_t end, uintptr_t limit) {
  for (uintptr_t at = begin; (at = next_candidate(at, end, limit)) < end; ++at) add_site(at);
}

// The number of the first site that lies at `address` or after it.
static size_t first_from(uintptr_t address) {
  size_t low = 0;
  for (size_t high = found.count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (found.all[middle].address < address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static int is_suspect(const struct decoded* instruction) {
  return instruction->flow == FLOW_INVALID || instruction->unusual;
}

// As a loop is that is entered in its middle, and sets the number after the call.
static int is_branched_to(const struct site* site, uintptr_t at, uintptr_t highest) {
  const uintptr_t end = highest - site->address > NEARBY ? site->address + NEARBY : highest;
  struct decoded instruction;
  for (int length = 0; at < end; at += instruction.size) {
    decode_at(at, highest, &instruction);
    length = is_suspect(&instruction) ? 0 : length + 1;
    if (length >= CONVINCING_LENGTH && has_target(&instruction) &&
        instruction.target >= site->run && instruction.target <= site->address) {
      return 1;
    }
  }
  return 0;
}

// A sweep that starts in the middle of an instruction soon falls into step.
static void judge_by_neighbors(struct site* site, uintptr_t lowest, uintptr_t highest,
                               int is_generated) {
  uintptr_t at = site->address - lowest > LOOK_BACK ? site->address - LOOK_BACK : lowest;
  if (site->function > at) at = site->function;
  const uintptr_t start = at;
  int length = 0, has_number = 0, has_constant = 0;
  struct decoded instruction;
  for (site->run = at; at < site->address;) {
    decode_at(at, highest, &instruction);
    at += instruction.size;
    length += !instruction.padding;
    if (instruction.sets_number) has_constant = instruction.is_constant;
    has_number |= instruction.sets_number;
    if (is_suspect(&instruction) || ends_run(&instruction)) length = has_constant = 0;
    if (is_suspect(&instruction) || instruction.flow == FLOW_RETURN) has_number = 0;
    if (length == 0) site->run = at;
  }
  site->verdict = IS_NO_CODE;
  if (at != site->address) return;

  int following = 0, is_clean = 1;
  decode_at(at, highest, &instruction);
  const int needs_number = instruction.flow == FLOW_SYSCALL;
  while (is_clean && following < LOOK_AHEAD && !ends_run(&instruction)) {
    decode_at(at += instruction.size, highest, &instruction);
    is_clean = !is_suspect(&instruction);
    ++following;
  }
  const int only_returns = following == 1 && instruction.flow == FLOW_RETURN;
  const int is_case = explored_jumps_indirectly(site->address);
  const int is_long = length + 1 + following >= CONVINCING_LENGTH;
  // A case of a switch jumps back into its function, which a template that is copied cannot do.
  const int rejoins = instruction.flow == FLOW_JUMP && instruction.target >= lowest &&
                      instruction.target < highest &&
                      instruction.target - site->address + NEARBY < 2UL * NEARBY &&
                      (instruction.target < site->run || instruction.target > at);
  // What follows an exit need not be code.
  if (!has_constant && !is_clean) return;
  if (!is_case && explored_reads(site->run, site->address + 1)) return;
  const int makes_sense = only_returns || (needs_number ? has_number : is_long);
  if (is_case || (makes_sense && (is_generated || rejoins || (is_long && is_clean))) ||
      is_branched_to(site, start, highest)) {
    site->verdict = IS_CODE;
  } else if (makes_sense) {
    site->verdict = TOO_SHORT_TO_TELL;
  }
}

// A few instructions by themselves are code if something calls them, and may be a template if not.
static void judge_by_callers(uintptr_t begin, uintptr_t end) {
  struct decoded instruction;
  for (uintptr_t at = begin; at < end; at += instruction.size) {
    decode_at(at, end, &instruction);
    if (!has_target(&instruction)) continue;
    for (size_t i = first_from(instruction.target); i < found.count; ++i) {
      struct site* site = &found.all[i];
      if (site->run == 0 || site->run > instruction.target) break;
      if (site->verdict == TOO_SHORT_TO_TELL) site->verdict = IS_CODE;
    }
  }
}

static void explore_within(struct site* site, uintptr_t begin, uintptr_t end) {
  if (site->function < begin || site->function_end > end) site->function = site->function_end = 0;
  if (site->function != 0) explore_site(site, site->function);
}

static void apply_symbol(const struct file* file, const struct section* table,
                         const struct symbol* symbol) {
  const int type = symbol->information & 15;
  const uintptr_t address = file->bias + symbol->address;
  size_t i = first_from(address);
  if (symbol->section == 0 || i == found.count) return;
  if (type == 0) {
    const char* name = section_text(file, table, symbol->name);
    if (name[0] == '$' && 2 * address > found.all[i].mapping_symbol) {
      found.all[i].mapping_symbol = (2 * address) + (name[1] == 'd');
    }
    return;
  }
  // Assembly often gives a function no size.
  const int is_function = type == SYMBOL_FUNCTION || type == SYMBOL_RESOLVER;
  const uintptr_t end = address + (symbol->size == 0 && is_function ? LOOK_BACK : symbol->size);
  for (; i < found.count && found.all[i].address < end; ++i) {
    struct site* site = &found.all[i];
    if (site->verdict != UNDECIDED) continue;
    if (type == SYMBOL_OBJECT) site->verdict = IS_NO_CODE;
    if (!is_function || site->function >= address) continue;
    site->function = address;
    site->function_end = end;
    if (symbol->size == 0) site->flags |= SITE_MAY_BE_ENTERED;
  }
}

// Only those that bear on the sites in `undecided`.
static void apply_symbols(const struct file* file, struct hook_range undecided) {
  const struct section* table = find_section(file, SECTION_SYMBOLS);
  if (table == NULL) table = find_section(file, SECTION_DYNAMIC_SYMBOLS);
  size_t count = 0;
  const struct symbol* symbols = section_entries(file, table, sizeof *symbols, &count);
  for (const struct symbol* symbol = symbols; symbol < symbols + count; ++symbol) {
    const uintptr_t address = file->bias + symbol->address;
    if (address <= undecided.end && (symbol->size == 0 || address + symbol->size > undecided.begin))
      apply_symbol(file, table, symbol);
  }
  for (size_t i = 1; i < found.count; ++i) {
    if (found.all[i].mapping_symbol == 0)
      found.all[i].mapping_symbol = found.all[i - 1].mapping_symbol;
  }
}

// Gives the stretch from the first section of code to the last.
static struct hook_range add_candidates_of_sections(const struct file* file,
                                                    const struct code* code) {
  enum { EXECUTABLE = 4 };
  struct hook_range all = {0, 0};
  size_t count = 0;
  const struct section* sections = file_sections(file, &count);
  for (size_t i = 0; i < count; ++i) {
    uintptr_t begin = file->bias + sections[i].address, end = begin + sections[i].size;
    if (begin < code->begin) begin = code->begin;
    if (begin < all.end) begin = all.end;
    if (end > code->end) end = code->end;
    if ((sections[i].flags & EXECUTABLE) == 0 || begin >= end) continue;
    add_candidates(begin, end, end);
    all = (struct hook_range){all.begin != 0 ? all.begin : begin, end};
  }
  if (count != 0) return all;
  add_candidates(code->begin, code->end, code->end);
  return (struct hook_range){code->begin, code->end};
}

struct sites sites_in_file(const struct file* file, const struct code* code) {
  start_finding(code);
  const struct hook_range text = add_candidates_of_sections(file, code);
  struct hook_range undecided = {0, 0};
  int has_short = 0;
  for (struct site* site = found.all; site < found.all + found.count; ++site) {
    find_unwind_record(file, site);
    explore_within(site, text.begin, text.end);
    if (site->verdict != UNDECIDED) continue;
    undecided =
        (struct hook_range){undecided.begin != 0 ? undecided.begin : site->address, site->address};
  }
  if (undecided.begin != 0) apply_symbols(file, undecided);
  for (struct site* site = found.all; site < found.all + found.count; ++site) {
    if (site->verdict == UNDECIDED) explore_within(site, text.begin, text.end);
    if (site->verdict != UNDECIDED) continue;
    if (site->mapping_symbol % 2 == 0) judge_by_neighbors(site, text.begin, text.end, 0);
    has_short |= site->verdict == TOO_SHORT_TO_TELL;
  }
  if (has_short) judge_by_callers(text.begin, text.end);
  return found;
}

struct sites listed_sites(const struct listed_site* list, size_t count, uintptr_t bias,
                          const struct code* code) {
  start_finding(code);
  for (const struct listed_site* listed = list; listed < list + count; ++listed) {
    const uintptr_t address = bias + listed->address;
    if (address < code->begin || address >= code->end) continue;
    struct decoded instruction;
    decode_at(address, code->end, &instruction);
    if (instruction.flow != FLOW_SYSCALL && fixed.plugin.on_counter == NULL) continue;
    struct site* site = add_site(address);
    site->flags = listed->flags;
    if ((site->flags & SITE_IS_DOUBTFUL) != 0) {
      judge_by_neighbors(site, address - listed->before, address + listed->after, 1);
      continue;
    }
    if ((site->flags & SITE_STANDS_ALONE) == 0) {
      site->function = address - listed->before;
      site->function_end = address + listed->after;
      explore_within(site, code->begin, code->end);
    }
    if (site->verdict == UNDECIDED && site->function != 0) {
      site->flags |= SITE_MAY_BE_ENTERED;
      explore_site(site, address);
    }
    site->verdict = IS_CODE;
    for (unsigned i = 0, size = 0; i < MOST_BEFORE; ++i) {
      size += site->before[i];
      if (size > listed->closed) site->before[i] = 0;
    }
  }
  return found;
}

struct sites sites_in_generated(const struct code* code, uintptr_t entry) {
  start_finding(code);
  add_candidates(code->begin, code->end, code->limit);
  const uintptr_t lowest =
      code->begin - (found.count != 0 && is_readable(code->begin - 1) ? LOOK_BACK : 0);
  for (struct site* site = found.all; site < found.all + found.count; ++site) {
    site->flags = SITE_MAY_BE_ENTERED;
    site->function = code->begin;
    site->function_end = code->end;
    if (entry >= code->begin) explore_site(site, entry);
    site->function = 0;
    if (site->verdict == UNDECIDED) judge_by_neighbors(site, lowest, code->limit, 1);
  }
  return found;
}

size_t count_candidates(const struct code* code) {
  start_finding(code);
  add_candidates(code->begin, code->end, code->limit);
  return found.count;
}

struct sites sites_in_stubs(const struct code* code) {
  start_finding(code);
  add_candidates(code->begin, code->end, code->end);
  for (struct site* site = found.all; site < found.all + found.count; ++site) {
    site->function = site == found.all ? code->begin : site->address & -16UL;
    site->function_end = code->end;
    explore_site(site, site->function);
  }
  return found;
}
