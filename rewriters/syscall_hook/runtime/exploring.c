// Follows the branches of one function, to learn which of its bytes are instructions and which of
// those a branch leads to.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

// The first is the size of the instruction that starts at a byte.
enum { SIZE = 15, IS_TARGET = 16, IS_READ = 32, HAS_PREFIX = 64 };

static struct {
  uintptr_t begin, end;
  uintptr_t limit;  // decoding is quicker far from it
  int jumps_indirectly;
  uint8_t* marks;     // one for each byte
  uint16_t* pending;  // offsets, each at most once
} function;

static uint8_t marks_at(uintptr_t address) {
  return address >= function.begin && address < function.end
             ? function.marks[address - function.begin]
             : 0;
}

static void follow(uintptr_t entry) {
  uint8_t* marks = function.marks;
  const uintptr_t begin = function.begin, size = function.end - begin;
  size_t waiting = 0;
  function.pending[waiting++] = entry - begin;
  marks[entry - begin] |= IS_TARGET;
  while (waiting != 0) {
    struct decoded instruction;
    for (size_t at = function.pending[--waiting]; at < size && (marks[at] & SIZE) == 0;) {
      decode_flow_at(begin + at, function.limit, &instruction);
      if (instruction.flow == FLOW_INVALID || instruction.size > size - at) break;
      marks[at] |= instruction.size;
      at += instruction.size;
      if (instruction.prefix && at < size) marks[at] |= HAS_PREFIX;

      const size_t target = instruction.target - begin;
      if (instruction.pc_relative && target < size) {
        const int transfers = has_target(&instruction);
        if (transfers && (marks[target] & IS_TARGET) == 0) function.pending[waiting++] = target;
        marks[target] |= transfers ? IS_TARGET : IS_READ;
      }
      function.jumps_indirectly |= instruction.flow == FLOW_INDIRECT_JUMP;
      if (ends_run(&instruction)) break;
    }
  }
}

static void explore(uintptr_t begin, uintptr_t end, uintptr_t entry) {
  if (function.marks == NULL) {
    function.marks = allocate((size_t)LARGEST_FUNCTION * 3);
    function.pending = (uint16_t*)(function.marks + LARGEST_FUNCTION);
  }
  if (function.begin != begin || function.end != end) {
    function.begin = begin;
    function.end = end;
    function.jumps_indirectly = 0;
    memset(function.marks, 0, round_up(end - begin, sizeof(uint64_t)));
  }
  if ((marks_at(entry) & SIZE) == 0) follow(entry);
}

void start_exploring(const struct code* code) {
  function.begin = function.end = 0;
  function.limit = code->limit;
}

static size_t bytes_without_target(uintptr_t begin) {
  size_t size = 0;
  while (size < LONGEST_WINDOW && begin + size < function.end &&
         (marks_at(begin + size) & (IS_TARGET | IS_READ)) == 0) {
    ++size;
  }
  return size;
}

// The start of the instruction that holds this byte, or 0.
static uintptr_t start_of(uintptr_t address) {
  for (size_t distance = 0; distance < LONGEST_INSTRUCTION; ++distance) {
    if ((marks_at(address - distance) & SIZE) > distance) return address - distance;
  }
  return 0;
}

static void measure_window(struct site* site) {
  site->after = bytes_without_target(site->address + (marks_at(site->address) & SIZE));
  site->is_closed = !function.jumps_indirectly && (site->flags & SITE_MAY_BE_ENTERED) == 0;
  uintptr_t begin = site->address;
  for (int i = 0; i < MOST_BEFORE && (marks_at(begin) & ~SIZE) == 0; ++i) {
    const uintptr_t previous = start_of(begin - 1);
    if (previous == 0 || (marks_at(previous) & ~IS_TARGET) != begin - previous) break;
    site->before[i] = begin - previous;
    begin = previous;
  }
}

void explore_site(struct site* site, uintptr_t entry) {
  if (site->function_end - site->function > LARGEST_FUNCTION) return;
  explore(site->function, site->function_end, entry);
  const uintptr_t start = start_of(site->address);
  if (start == 0) return;
  site->verdict = IS_CODE;
  if (start != site->address) {
    // It may be a system call with a prefix.
    struct decoded instruction;
    decode_at(start, function.limit, &instruction);
    if (instruction.flow != FLOW_SYSCALL) site->verdict = IS_NO_CODE;
  }
  if (site->verdict != IS_CODE) return;
  site->address = start;
  measure_window(site);
}

int explored_reads(uintptr_t begin, uintptr_t end) {
  while (begin < end && (marks_at(begin) & IS_READ) == 0) ++begin;
  return begin < end;
}

int explored_jumps_indirectly(uintptr_t address) {
  return address >= function.begin && address < function.end && function.jumps_indirectly;
}

size_t measure_prologue(uintptr_t begin, uintptr_t end) {
  if (end - begin > LARGEST_FUNCTION) end = begin + LARGEST_FUNCTION;
  explore(begin, end, begin);
  return 1 + bytes_without_target(begin + 1);
}
