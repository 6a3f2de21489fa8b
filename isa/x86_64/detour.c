// Detours on x86_64, where a system call has two bytes and a jump needs five.
//
// No sweep can find every branch, so a window must be right even for one that it missed. Either the
// jump fits into an earlier instruction, or it covers two and the trampoline is so placed that the
// jump's byte where the second was is no opcode. Such a branch traps.
// SPDX-License-Identifier: MIT
#include "isa/detours.h"

enum { IDLE_PREFIX = 0x3e, JUMP = 0xe9, CALL = 0xe8, JUMP_SIZE = 5, FUNCTION_ALIGNMENT = 16 };

static uint64_t word_at(uintptr_t address) {
  uint64_t word;
  __builtin_memcpy(&word, (const void*)address, sizeof word);
  return word;
}

#define ONES (UINT64_MAX / 255)

// Not 0 if a syscall starts in these eight bytes, but for the `unsure` bits of its second byte.
static uint64_t matches(uintptr_t address, uint64_t unsure) {
  const uint64_t differences =
      (word_at(address) ^ (0x0f * ONES)) | ((word_at(address + 1) ^ (0x05 * ONES)) & ~unsure);
  return (differences - ONES) & ~differences & (ONES << 7);
}

uintptr_t find_site_bytes(uintptr_t begin, uintptr_t end, uintptr_t limit, int counters) {
  // The second bytes of syscall, rdtsc and rdtscp differ only in these bits.
  const uint64_t unsure = counters ? 0x34 * ONES : 0;
  const uintptr_t last_word = end < limit - 8 ? end : limit - 8;
  for (uintptr_t at = begin; at < end && at + 1 < limit;) {
    while (!counters && at + 24 < last_word &&
           (matches(at, 0) | matches(at + 8, 0) | matches(at + 16, 0) | matches(at + 24, 0)) == 0) {
      at += 32;
    }
    while (at < last_word && matches(at, unsure) == 0) at += 8;
    for (int i = 0; i < 8 && at < end && at + 1 < limit; ++i, ++at) {
      const uint8_t* code = (const uint8_t*)at;
      if (code[0] != 0x0f) continue;
      if (code[1] == 0x05) return at;
      if (counters && (code[1] == 0x31 || (code[1] == 1 && at + 2 < limit && code[2] == 0xf9))) {
        return at;
      }
    }
  }
  return end;
}

// After a return, the jump may run on into the no-ops before the next function.
static int ends_in_padding(const struct window* window) {
  uintptr_t at = window->end;
  if (window->instructions[window->count - 1].flow != FLOW_RETURN) return 0;
  for (struct decoded filler; at < window->begin + JUMP_SIZE; at += filler.size) {
    if (at % FUNCTION_ALIGNMENT == 0) return 0;
    decode_at(at, (at | (FUNCTION_ALIGNMENT - 1)) + 1, &filler);
    if (!filler.padding) return 0;
  }
  return 1;
}

static int needs_trap(const struct window* window) {
  return window->instructions[0].size < JUMP_SIZE && !window->is_prologue;
}

// Only the distance's second byte can be chosen within a pool. A prefix moves it on by one, to the
// end of an instruction of three bytes, such as the moves before the call in musl's `sccp`.
static int needs_prefix(const struct window* window) {
  return needs_trap(window) && window->count == 3 && window->instructions[0].size == 3 &&
         window->instructions[1].size >= 3;
}

// A loader may yet write an address into a `movabs`.
int has_room(const struct window* window) {
  enum { MOVABS_SIZE = 10 };
  for (unsigned i = 0; i < window->count; ++i) {
    if (window->instructions[i].size == MOVABS_SIZE) return 0;
  }
  if (needs_prefix(window)) return 1;
  if (needs_trap(window) && (window->instructions[0].size != 2 || window->count != 2)) return 0;
  return window->end - window->begin >= JUMP_SIZE || ends_in_padding(window);
}

static int is_no_opcode(uint8_t byte) {
  switch (byte) {
    case 0x06:
    case 0x07:
    case 0x0e:
    case 0x16:
    case 0x17:
    case 0x1e:
    case 0x1f:
    case 0x27:
    case 0x2f:
    case 0x37:
    case 0x3f:
    case 0x60:
    case 0x61:
    case 0x9a:
    case 0xce:
    case 0xd4:
    case 0xea: return 1;
    default: return 0;
  }
}

// Fills in the field at `offset` of an instruction of `size` bytes that will lie at `from`.
static size_t link(uint8_t* code, size_t offset, size_t size, uintptr_t from, uintptr_t to) {
  const int32_t distance = (int32_t)(to - (from + size));
  __builtin_memcpy(code + offset, &distance, sizeof distance);
  return from + size + distance == to ? size : 0;
}

size_t write_entry(const struct window* window, uintptr_t trampoline, uint8_t* code) {
  const size_t at = needs_prefix(window);
  code[0] = IDLE_PREFIX;
  code[at] = JUMP;
  const size_t size = link(code, at + 1, at + JUMP_SIZE, window->begin, trampoline);
  return !needs_trap(window) || is_no_opcode(code[at + 2]) ? size : 0;
}

size_t write_exit(const struct window* window, uint8_t* code) {
  code[0] = JUMP;
  return link(code, 1, JUMP_SIZE, (uintptr_t)code, window->end);
}

size_t write_moved(uintptr_t address, const struct decoded* instruction, uint8_t* code) {
  const uint8_t* original = (const uint8_t*)address;
  const uintptr_t here = (uintptr_t)code;
  if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_CALL) {
    code[0] = instruction->flow == FLOW_JUMP ? JUMP : CALL;
    return link(code, 1, JUMP_SIZE, here, instruction->target);
  }
  if (instruction->flow == FLOW_BRANCH) {
    const int is_short = instruction->size == 2 && original[0] >> 4 == 7;
    if (!is_short && (instruction->size != 6 || original[0] != 0x0f)) return 0;
    code[0] = 0x0f;
    code[1] = 0x80 | (original[!is_short] & 15);
    return link(code, 2, 6, here, instruction->target);
  }
  for (size_t i = 0; i < instruction->size; ++i) code[i] = original[i];
  if (!instruction->pc_relative) return instruction->size;
  return link(code, instruction->field_offset, instruction->size, here, instruction->target);
}
