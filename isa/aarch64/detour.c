// Detours on aarch64, as svc-hook makes them: a `b` is as long as any instruction, so it replaces
// the site alone.
// SPDX-License-Identifier: MIT
#include "isa/detours.h"

#define BRANCH 0x14000000U
#define BRANCH_AND_LINK 0x94000000U
#define CALL_TARGET 0xd503245fU  // bti c

uintptr_t find_site_bytes(uintptr_t begin, uintptr_t end, uintptr_t limit, int counters) {
  const uint32_t svc = 0xd4000001, cntvct = 0xd53be040, cntvctss = 0xd53be0c0;
  const uintptr_t last = end < limit - 3 ? end : limit - 3;
  for (uintptr_t at = (begin + 3) & -4UL; at < last; at += 4) {
    const uint32_t word = *(const uint32_t*)at;
    if (word >> 25 != svc >> 25) continue;
    if ((word & 0xffe0001f) == svc) return at;
    if (counters && ((word & ~31U) == cntvct || (word & ~31U) == cntvctss)) return at;
  }
  return end;
}

// A function's marker gives way to one that admits the same calls.
int has_room(const struct window* window) {
  return window->count == 1U + window->instructions[0].marker;
}

static size_t branch(uint8_t* code, uint32_t opcode, uintptr_t from, uintptr_t to) {
  const uintptr_t reach = UINT64_C(1) << 27;
  *(uint32_t*)code = opcode | ((to - from) >> 2 & 0x03ffffff);
  return to - from + reach < 2 * reach ? 4 : 0;
}

size_t write_entry(const struct window* window, uintptr_t trampoline, uint8_t* code) {
  const size_t marker = window->instructions[0].marker ? 4 : 0;
  *(uint32_t*)code = CALL_TARGET;
  return branch(code + marker, BRANCH, window->begin + marker, trampoline) ? marker + 4 : 0;
}

size_t write_exit(const struct window* window, uint8_t* code) {
  return branch(code, BRANCH, (uintptr_t)code, window->end);
}

static size_t form_address(uint32_t* words, uint32_t number, uintptr_t address) {
  const uintptr_t pages = (address >> 12) - ((uintptr_t)words >> 12);
  words[0] = 0x90000000 | (pages & 3) << 29 | (pages & 0x1ffffc) << 3 | number;  // adrp
  words[1] = 0x91000000 | (address & 0xfff) << 10 | number << 5 | number;        // add
  return pages + (1 << 20) < 2 << 20 ? 8 : 0;
}

size_t write_moved(uintptr_t address, const struct decoded* instruction, uint8_t* code) {
  const uint32_t word = *(const uint32_t*)address, spare = 17;
  const uintptr_t here = (uintptr_t)code, target = instruction->target;
  uint32_t* words = (uint32_t*)code;
  words[0] = word;
  if (!instruction->pc_relative) return 4;
  switch (instruction->flow) {
    case FLOW_JUMP: return branch(code, BRANCH, here, target);
    case FLOW_CALL: return branch(code, BRANCH_AND_LINK, here, target);
    case FLOW_BRANCH: {
      const uint32_t field = (word & 0x7e000000) == 0x36000000 ? 0x7ffe0 : 0xffffe0;
      const uint32_t opposite = word >> 24 == 0x54 ? 1 : 1U << 24;
      words[0] = ((word & ~field) | 2 << 5) ^ opposite;
      return 2 * branch(code + 4, BRANCH, here + 4, target);
    }
    default:
      if ((word & 0x1f000000) == 0x10000000) return form_address(words, word & 31, target);
      // A literal load. Only a function's start is moved, where x17 holds nothing.
      const uint32_t loads[] = {0xb9400000, 0xf9400000, 0xb9800000, 0xf9800000,
                                0xbd400000, 0xfd400000, 0x3dc00000, 0};
      words[2] = loads[(word >> 30) | (word >> 24 & 4)] | spare << 5 | (word & 31);
      return form_address(words, spare, target) ? 12 : 0;
  }
}
