// What the instrumented program keeps out of reach, and what the build says about it in the policy.
//
// The program's memory holds no pointer to `struct shadow`. The kernel does, as the soft value of a
// resource limit that it has ignored since Linux 2.4. Threads and children inherit that.
// SPDX-License-Identifier: MIT
#pragma once

#include <stdint.h>

enum { SHADOW_LIMIT = 10 };  // RLIMIT_LOCKS
enum { CALL_BITS = 64, TICKET_BITS = 14, SLOT_BITS = 19, LINE_SIZE = 256, MOST_LINES = 170000 };

// How a pointer and a size name memory, as effects.py has it.
enum shape {
  SHAPE_BYTES,
  SHAPE_STRING,
  SHAPE_TERMINATOR,
  SHAPE_POINTERS,
  SHAPE_STRINGS,
  SHAPE_MESSAGE_NAMES,
  SHAPE_MESSAGE_VECTORS,
  SHAPE_MESSAGE_DATA,
  SHAPE_MESSAGE_CONTROLS,
  SHAPE_VECTOR_DATA,
  ONLY_CHANGES = 1 << 16,  // with a shape: not all of it need have been written
};

// It is read-only. The text for a failure follows the marks.
struct check {
  uint64_t calls;  // a bit for each sensitive call that the value feeds
  uint16_t count;
  uint16_t marks[];
};

// The copy of some of the program's bytes. One without a mark has no copy.
struct line {
  uintptr_t address;
  uint16_t marks[LINE_SIZE];
  uint8_t values[LINE_SIZE];
};

struct shadow {
  struct shadow* self;
  const char* verdict;              // why the next sensitive call must not be made
  const char* failures[CALL_BITS];  // a failed check, by the calls that its value feeds
  // Bindings that have been made and not yet used up, counted by their hash. That needs neither a
  // lock nor a thread's identity, and a longjmp cannot unbalance it.
  uint32_t tickets[1 << TICKET_BITS];
  uint32_t line_count;
  uint32_t slots[1 << SLOT_BITS];  // a hash table of numbers of lines, from 1
  struct line lines[MOST_LINES];
};

#define MIXER 0x9E3779B97F4A7C15UL

static inline uint64_t mixed(uint64_t key, uint64_t word) { return key * MIXER + word; }

static inline unsigned ticket_of(uint64_t key) {
  return (unsigned)(((key ^ key >> 32) * MIXER) >> (64 - TICKET_BITS));
}

// The policy's `bindings` are an array of these, as linking.py writes it.
enum { STRETCH_PROGRAM, STRETCH_WRAPPER, STRETCH_SITE };
struct stretch {
  uint64_t begin, end;  // as the program's file has them
  uint8_t kind;
  uint8_t widths[7];  // at a site: how many bytes of each argument are bound
};
