// For guest code that takes the program's entry point, and starts the program as the kernel would.
// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>
#include <stdint.h>

// It has no relocations, so nothing may go through a table of addresses.
#pragma GCC visibility push(hidden)

#include "rewriters/runtime/linux.h"

enum { AT_IGNORE = 1, AT_PHDR = 3, AT_PHNUM = 5, AT_PAGESZ = 6, AT_BASE = 7, AT_ENTRY = 9 };
enum { AT_EXECFN = 31 };
enum { ELF_MAGIC = 0x464c457f, MAP_PRIVATE_FILE = 2, WORKING_DIRECTORY = -100 };

struct file_header {
  uint32_t magic, identity[3];
  uint16_t type, machine;
  uint32_t version;
  uint64_t entry, segments, sections;
  uint32_t flags;
  uint16_t size, segment_size, segment_count, section_size, section_count, section_names;
};

enum { SEGMENT_UNUSED = 0, SEGMENT_LOADED = 1, SEGMENT_INTERPRETER = 3 };

struct segment {
  uint32_t type, flags;
  uint64_t offset, address, physical_address, file_size, size, alignment;
};

struct section {
  uint32_t name, type;
  uint64_t flags, address, offset, size;
  uint32_t link, information;
  uint64_t alignment, entry_size;
};

static inline uintptr_t round_up(uintptr_t value, uintptr_t unit) {
  return (value + unit - 1) & -unit;
}

static inline int protection_of(const struct segment* segment) {
  return (segment->flags & 4 ? PROTECT_READ : 0) | (int)(segment->flags & 2) |
         (segment->flags & 1 ? PROTECT_EXECUTE : 0);
}

static inline long open_to_read(const char* path) {
  enum { WITHOUT_WAITING = 04000, CLOSED_BY_EXEC = 02000000 };
  return system_call(SYSCALL_OPENAT, WORKING_DIRECTORY, (long)path,
                     WITHOUT_WAITING | CLOSED_BY_EXEC, 0, 0, 0);
}

// The place of a value in the auxiliary vector. The first gives null if there is none.
uintptr_t* find_fact(uintptr_t* stack, uintptr_t key);
uintptr_t* fact(uintptr_t* stack, uintptr_t key);

// Changes a word of the program's own headers.
void overwrite_header(const struct segment* segments, size_t count, uintptr_t bias, uint32_t* word,
                      uint32_t value, uintptr_t page);
// Puts back the entry point and PT_INTERP, whose type was `deferred`. Gives the loader, or null.
const char* restore_headers(struct segment* segments, size_t count, uintptr_t bias, uintptr_t entry,
                            uint32_t deferred, uintptr_t page);

struct interpreter {
  uintptr_t bias, entry;
};
struct interpreter map_interpreter(const char* path, uintptr_t page);

// For an image at `base`, all of whose relocations are relative ones.
static inline void relocate_image(uintptr_t base, uintptr_t relocations, uintptr_t end) {
  const struct relocation {
    uint64_t offset, type, addend;
  }* each = (const void*)relocations;
  for (; (uintptr_t)each < end; ++each) {
    if (each->type != 0) *(uintptr_t*)(base + each->offset) = base + each->addend;
  }
}

// The program itself, in the list of a loader that has run. Null if there is no such list.
static inline const struct loaded_file* first_loaded_file(const struct segment* segments,
                                                          size_t count, uintptr_t bias) {
  enum { SEGMENT_DYNAMIC = 2, TAG_DEBUG = 21 };
  for (const struct segment* segment = segments; segment < segments + count; ++segment) {
    if (segment->type != SEGMENT_DYNAMIC) continue;
    for (const uintptr_t* entry = (const uintptr_t*)(bias + segment->address); entry[0] != 0;
         entry += 2) {
      if (entry[0] == TAG_DEBUG && entry[1] != 0) return ((const struct loader*)entry[1])->first;
    }
  }
  return NULL;
}

// Each user defines the rest.

// Says `reason` and `detail`, and ends the program as a loader does.
__attribute__((noreturn)) void give_up(const char* reason, const char* detail);
// Reserves room for the loaded ones among these segments, and gives their bias.
uintptr_t choose_bias(const struct segment* segments, size_t count, uintptr_t alignment);

static inline uintptr_t loaded_size(const struct segment* segments, size_t count,
                                    uintptr_t alignment, uintptr_t* begin) {
  uintptr_t end = 0;
  *begin = UINTPTR_MAX;
  for (const struct segment* segment = segments; segment < segments + count; ++segment) {
    if (segment->type != SEGMENT_LOADED) continue;
    if (segment->address < *begin) *begin = segment->address & -alignment;
    if (segment->address + segment->size > end) end = segment->address + segment->size;
  }
  return end - *begin;
}
