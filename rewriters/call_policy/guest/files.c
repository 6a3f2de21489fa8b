// Tells which module a mapped file is. One that is none widens the policy by what it imports.
// SPDX-License-Identifier: MIT
#include "rewriters/call_policy/guest/space.h"
#include "rewriters/runtime/launching/launching.h"

enum { MOST_SEGMENTS = 64, MOST_TAGS = 256, NAME_SIZE = 128, SYMBOLS_AT_ONCE = 128 };
enum { SEGMENT_DYNAMIC = 2, TAG_NAMES = 5, TAG_SYMBOLS = 6, TAG_OWN_NAME = 14 };
#define HASH_START UINT64_C(0xcbf29ce484222325)

struct symbol {
  uint32_t name;
  uint8_t information, other;
  uint16_t section;
  uint64_t address, size;
};

struct library {
  const struct file* file;
  size_t segment_count, tag_count;
  struct segment segments[MOST_SEGMENTS];
  uint64_t tags[MOST_TAGS][2];
};

// FNV-1a, as in tables.py.
static uint64_t add_to_hash(uint64_t hash, const char* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) hash = (hash ^ (uint8_t)bytes[i]) * 0x100000001b3;
  return hash;
}

int is_module(const struct module* module, const struct file* file) {
  uint64_t hash = HASH_START;
  char bytes[4096];
  for (uint64_t done = 0, got = 0; done < module->proof_size; done += got) {
    const uint64_t rest = module->proof_size - done;
    got = file->read(file, bytes, module->proof_offset + done,
                     rest < sizeof bytes ? rest : sizeof bytes);
    if (got == 0) return 0;
    hash = add_to_hash(hash, bytes, got);
  }
  return hash == module->proof_hash;
}

static int open_library(const struct file* file, struct library* library) {
  struct file_header header;
  if (file->read(file, &header, 0, sizeof header) != sizeof header || header.magic != ELF_MAGIC) {
    return 0;
  }
  library->file = file;
  library->tag_count = 0;
  const size_t read =
      file->read(file, library->segments, header.segments, sizeof library->segments) /
      sizeof *library->segments;
  library->segment_count = read < header.segment_count ? read : header.segment_count;
  for (size_t i = 0; i < library->segment_count; ++i) {
    if (library->segments[i].type != SEGMENT_DYNAMIC) continue;
    const size_t size =
        file->read(file, library->tags, library->segments[i].offset, sizeof library->tags);
    while (library->tag_count < size / sizeof *library->tags &&
           library->tags[library->tag_count][0] != 0) {
      ++library->tag_count;
    }
  }
  return 1;
}

static uint64_t value_of(const struct library* library, uint64_t tag) {
  for (size_t i = 0; i < library->tag_count; ++i) {
    if (library->tags[i][0] == tag) return library->tags[i][1];
  }
  return 0;
}

static size_t read_at(const struct library* library, void* to, uint64_t address, size_t size) {
  for (size_t i = 0; i < library->segment_count; ++i) {
    const struct segment* segment = &library->segments[i];
    const uint64_t into = address - segment->address;
    if (segment->type != SEGMENT_LOADED || into >= segment->file_size) continue;
    return library->file->read(library->file, to, segment->offset + into, size);
  }
  return 0;
}

// Gives its length.
static size_t read_name(const struct library* library, uint64_t offset, char name[NAME_SIZE]) {
  const size_t got = read_at(library, name, value_of(library, TAG_NAMES) + offset, NAME_SIZE - 1);
  size_t length = 0;
  while (length < got && name[length] != 0) ++length;
  name[length] = 0;
  return length;
}

// No tag gives the number of symbols, but some other table of the loader's always follows them.
static uint64_t end_of_symbols(const struct library* library, uint64_t begin) {
  enum { HASH = 4, RELOCATIONS = 7, GNU_HASH = 0x6ffffef5, VERSIONS = 0x6ffffff0 };
  static const uint32_t tables[] = {HASH, TAG_NAMES, RELOCATIONS, GNU_HASH, VERSIONS};
  uint64_t end = 0;
  for (size_t i = 0; i < sizeof tables / sizeof *tables; ++i) {
    const uint64_t address = value_of(library, tables[i]);
    if (address > begin && (end == 0 || address < end)) end = address;
  }
  return end;
}

static void widen(struct space* space, const struct call_set* set) {
  for (size_t i = 0; i < CALL_NUMBERS / 64; ++i) {
    space->widened.words[i] |= set != NULL ? set->words[i] : UINT64_MAX;
  }
}

static void add_imports(const struct policy* policy, struct space* space,
                        const struct library* library) {
  const uint64_t begin = value_of(library, TAG_SYMBOLS), end = end_of_symbols(library, begin);
  if (begin == 0) return;
  if (end == 0) widen(space, NULL);
  struct symbol symbols[SYMBOLS_AT_ONCE];
  for (uint64_t at = begin; at < end; at += sizeof symbols) {
    const size_t size =
        read_at(library, symbols, at, end - at < sizeof symbols ? end - at : sizeof symbols);
    if (size == 0) return widen(space, NULL);
    for (const struct symbol* symbol = symbols; symbol < symbols + (size / sizeof *symbol);
         ++symbol) {
      if (symbol->section != 0) continue;
      char name[NAME_SIZE];
      const uint64_t hash = add_to_hash(HASH_START, name, read_name(library, symbol->name, name));
      const struct export* export =
          find_record(policy, policy->exports, sizeof *export, hash >> 32);
      if (export != NULL) widen(space, &ROWS(policy, struct call_set, policy->sets)[export->set]);
    }
  }
}

static int same_text(const char* first, const char* second) {
  while (*first != 0 && *first == *second) ++first, ++second;
  return *first == *second;
}

static int is_library(const struct policy* policy, long module) {
  return module >= 0 && module != policy->program && module != policy->loader;
}

// -1 stands for any library.
static int is_mapped(const struct policy* policy, const struct space* space, long module) {
  for (const struct region* next = space->regions; next < space->regions + space->count; ++next) {
    if (module < 0 ? is_library(policy, next->module) : next->module == module) return 1;
  }
  return 0;
}

const char* add_mapped_file(const struct policy* policy, struct space* space,
                            const struct file* file, uint64_t offset, uintptr_t begin,
                            uintptr_t end) {
  struct library library;
  if (!open_library(file, &library)) {
    add_foreign_code(space, begin, end);
    return NULL;
  }
  char name[NAME_SIZE] = {0};
  const uint64_t own_name = value_of(&library, TAG_OWN_NAME);
  if (own_name != 0) read_name(&library, own_name, name);
  const char* stale = NULL;
  for (uint32_t number = 0; number < policy->modules.count; ++number) {
    const struct module* module = &ROWS(policy, struct module, policy->modules)[number];
    const char* expected = text_at(policy, module->name);
    if (is_module(module, file)) {
      // Of its executable segments, the first tells where they all lie.
      if (module->offset - offset >= end - begin) return NULL;
      add_module(policy, space, number, begin + (module->offset - offset) - module->begin);
      return NULL;
    }
    if (is_library(policy, number) && same_text(name, expected) &&
        !is_mapped(policy, space, number)) {
      stale = expected;
    }
  }
  if (stale != NULL) return stale;
  if (!is_mapped(policy, space, -1)) space->is_interposed = 1;
  space->has_foreign_files = 1;
  add_imports(policy, space, &library);
  add_foreign_code(space, begin, end);
  return NULL;
}
