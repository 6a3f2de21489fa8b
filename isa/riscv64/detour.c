// Detours on riscv64. A `j` replaces the site alone, but reaches only 1 MiB.
//
// A far jump takes two instructions and a register. The way there uses one that the window's first
// instruction is about to set, and the way back one that the next instruction is about to set.
// SPDX-License-Identifier: MIT
#include "isa/detours.h"

enum { AUIPC = 0x17, JALR = 0x67, JAL = 0x6f, ADDI = 0x13, BRANCH = 0x63, T1 = 6, LAST_FIXED = 4 };

// Instructions lie on two-byte boundaries.
static uint32_t word_at(uintptr_t address) {
  return *(const uint16_t*)address | (uint32_t)*(const uint16_t*)(address + 2) << 16;
}
static void put(uint8_t* code, uint32_t word) {
  ((uint16_t*)code)[0] = word;
  ((uint16_t*)code)[1] = word >> 16;
}

uintptr_t find_site_bytes(uintptr_t begin, uintptr_t end, uintptr_t limit, int counters) {
  const uint32_t ecall = 0x73, rdcycle = 0xc0002073;
  const uintptr_t last = end < limit - 3 ? end : limit - 3;
  for (uintptr_t at = (begin + 1) & -2UL; at < last; at += 2) {
    if ((*(const uint8_t*)at & 0x7f) != ecall) continue;
    const uint32_t word = word_at(at);
    if (word == ecall) return at;
    if (counters && (word & 0xffcff07f) == rdcycle && (word >> 20 & 3) != 3) return at;
  }
  return end;
}

static size_t near_jump(uint8_t* code, uint32_t link, uintptr_t from, uintptr_t to) {
  const uintptr_t distance = to - from, reach = 1 << 20;
  put(code, JAL | link << 7 | (distance & 0xff000) | (distance & 0x800) << 9 |
                (distance & 0x7fe) << 20 | (distance & reach) << 11);
  return distance + reach < 2 * reach ? 4 : 0;
}

// An auipc, and an instruction with this opcode that adds the low bits.
static size_t pair(uint8_t* code, uint32_t opcode, uint32_t result, uint32_t spare, uintptr_t from,
                   uintptr_t to) {
  const uintptr_t distance = to - from;
  put(code, AUIPC | spare << 7 | ((distance + 0x800) & 0xfffff000));
  put(code + 4, opcode | result << 7 | spare << 15 | (uint32_t)distance << 20);
  return (distance + 0x800 + (UINT64_C(1) << 31)) >> 32 == 0 ? 8 : 0;
}

// A signal handler needs sp, gp and tp at any moment.
static int is_spare(uint8_t number) { return number > LAST_FIXED && number != NO_REGISTER; }

static int can_jump_far(const struct window* window) {
  return window->is_closed && window->end - window->begin >= 8 &&
         is_spare(window->instructions[0].kills);
}

int has_room(const struct window* window) {
  return window->end - window->begin >= 4 &&
         (window->count == 1 || window->is_closed || window->is_prologue);
}

size_t write_entry(const struct window* window, uintptr_t trampoline, uint8_t* code) {
  if (near_jump(code, 0, window->begin, trampoline)) return 4;
  if (!can_jump_far(window)) return 0;
  return pair(code, JALR, 0, window->instructions[0].kills, window->begin, trampoline);
}

size_t write_exit(const struct window* window, uint8_t* code) {
  if (near_jump(code, 0, (uintptr_t)code, window->end)) return 4;
  struct decoded next;
  decode_at(window->end, window->limit, &next);
  if (next.flow == FLOW_RETURN) return write_moved(window->end, &next, code);
  return is_spare(next.kills) ? pair(code, JALR, 0, next.kills, (uintptr_t)code, window->end) : 0;
}

// Only a function's start has transfers that are moved, and there t1 holds nothing.
static size_t far_jump(uint8_t* code, uint32_t link, uintptr_t to) {
  return pair(code, JALR, link, T1, (uintptr_t)code, to);
}

size_t write_moved(uintptr_t address, const struct decoded* instruction, uint8_t* code) {
  const uint32_t word = instruction->size == 2 ? *(const uint16_t*)address : word_at(address);
  const uint32_t result = word >> 7 & 31, skip_twelve = 12 << 7;
  if (!instruction->pc_relative) {
    for (size_t i = 0; i < instruction->size; ++i) code[i] = ((const uint8_t*)address)[i];
    return instruction->size;
  }
  switch (instruction->flow) {
    case FLOW_JUMP: return far_jump(code, 0, instruction->target);
    case FLOW_CALL: return far_jump(code, result, instruction->target);
    case FLOW_BRANCH: {
      const uint32_t test = instruction->size == 4
                                ? word & 0x01fff000
                                : (8 + (result & 7)) << 15 | (word >> 1 & 0x1000);
      put(code, BRANCH | (test ^ 0x1000) | skip_twelve);
      return far_jump(code + 4, 0, instruction->target) ? 12 : 0;
    }
    default: return pair(code, ADDI, result, result, (uintptr_t)code, instruction->target);
  }
}
