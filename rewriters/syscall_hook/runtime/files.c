// Reads what an ELF file says about its code, which the parts that get mapped do not all tell.
// SPDX-License-Identifier: MIT
#include "rewriters/syscall_hook/runtime/patching.h"

static const void* bytes_at(const struct file* file, uint64_t offset, uint64_t size) {
  return offset <= file->size && size <= file->size - offset ? file->bytes + offset : NULL;
}

struct status status_of(long descriptor) {
  struct status status = {0};
  system_call(SYSCALL_FSTAT, descriptor, (long)&status, 0, 0, 0, 0);
  return status;
}

int open_file(struct file* file, long descriptor) {
  enum { SIXTY_FOUR_BITS = 2 };
  *file = (struct file){.size = status_of(descriptor).size};
  if (file->size < sizeof(struct file_header)) return 0;
  const long mapped =
      system_call(SYSCALL_MMAP, 0, (long)file->size, PROTECT_READ, MAP_PRIVATE_FILE, descriptor, 0);
  if (is_error(mapped)) return 0;
  file->bytes = (const uint8_t*)mapped;
  if (*(const uint32_t*)mapped == ELF_MAGIC && file->bytes[4] == SIXTY_FOUR_BITS) return 1;
  close_file(file);
  return 0;
}

void close_file(const struct file* file) { release((uintptr_t)file->bytes, file->size); }

static const void* table_at(const struct file* file, uint64_t offset, size_t entries,
                            size_t entry_size, size_t* count) {
  const void* table = bytes_at(file, offset, entries * entry_size);
  *count = table == NULL ? 0 : entries;
  return table;
}

const struct segment* file_segments(const struct file* file, size_t* count) {
  const struct file_header* header = (const struct file_header*)file->bytes;
  return table_at(file, header->segments, header->segment_count, sizeof(struct segment), count);
}

const struct section* file_sections(const struct file* file, size_t* count) {
  const struct file_header* header = (const struct file_header*)file->bytes;
  return table_at(file, header->sections, header->section_count, sizeof(struct section), count);
}

const struct section* find_section(const struct file* file, uint32_t type) {
  size_t count = 0;
  const struct section* sections = file_sections(file, &count);
  for (size_t i = 0; i < count; ++i) {
    if (sections[i].type == type) return &sections[i];
  }
  return NULL;
}

const void* section_entries(const struct file* file, const struct section* section,
                            size_t entry_size, size_t* count) {
  *count = 0;
  if (section == NULL) return NULL;
  return table_at(file, section->offset, section->size / entry_size, entry_size, count);
}

const char* section_text(const struct file* file, const struct section* section, size_t offset) {
  size_t count = 0;
  const struct section* sections = file_sections(file, &count);
  if (section->link >= count) return "";
  const char* texts = section_entries(file, &sections[section->link], 1, &count);
  return offset < count && texts[count - 1] == 0 ? texts + offset : "";
}

static const int32_t* words_at(const struct file* file, uint64_t address, uint64_t words) {
  size_t count = 0;
  const struct segment* segments = file_segments(file, &count);
  for (const struct segment* segment = segments; segment < segments + count; ++segment) {
    if (segment->type == SEGMENT_LOADED && address - segment->address < segment->file_size) {
      return bytes_at(file, segment->offset + address - segment->address, words * sizeof(int32_t));
    }
  }
  return NULL;
}

// Every linker writes the index, and every compiler the records, with 32-bit distances.
void find_unwind_record(const struct file* file, struct site* site) {
  enum { SEGMENT_UNWIND_INDEX = 0x6474e550, USUAL_ENCODINGS = 0x3b031b01, HEADER_WORDS = 3 };
  size_t count = 0;
  const struct segment* segment = file_segments(file, &count);
  while (count != 0 && segment->type != SEGMENT_UNWIND_INDEX) --count, ++segment;
  const int32_t* index = count == 0 ? NULL : words_at(file, segment->address, HEADER_WORDS);
  if (index == NULL || index[0] != USUAL_ENCODINGS) return;
  const uint64_t records = (uint32_t)index[2];
  if (words_at(file, segment->address, HEADER_WORDS + (2 * records)) == NULL) return;

  const int32_t* pairs = index + HEADER_WORDS;
  const int64_t wanted = (int64_t)(site->address - file->bias - segment->address);
  size_t low = 0;
  for (size_t high = records; low < high;) {
    const size_t middle = (low + high) / 2;
    if (pairs[2 * middle] <= wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low-- == 0) return;
  const int32_t start = pairs[2 * low], place = pairs[(2 * low) + 1];
  const int32_t* record = words_at(file, segment->address + place, 4);
  if (record == NULL || place + 8L + record[2] != start || wanted - start >= record[3]) return;
  site->function = file->bias + segment->address + start;
  site->function_end = site->function + record[3];
}
