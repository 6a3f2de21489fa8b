// Reads and mends what the kernel tells a program about itself.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/launching/launching.h"

uintptr_t* find_fact(uintptr_t* stack, uintptr_t key) {
  uintptr_t* word = stack + stack[0] + 2;
  while (*word != 0) ++word;
  for (++word; word[0] != 0; word += 2) {
    if (word[0] == key) return word + 1;
  }
  return NULL;
}

uintptr_t* fact(uintptr_t* stack, uintptr_t key) {
  uintptr_t* place = find_fact(stack, key);
  if (place == NULL) give_up("the auxiliary vector is incomplete", "");
  return place;
}

// The headers lie in a segment that may be read-only.
void overwrite_header(const struct segment* segments, size_t count, uintptr_t bias, uint32_t* word,
                      uint32_t value, uintptr_t page) {
  const struct segment* host = segments;
  for (const struct segment* segment = segments; segment < segments + count; ++segment) {
    if (segment->type == SEGMENT_LOADED &&
        (uintptr_t)word - (bias + segment->address) < segment->size)
      host = segment;
  }
  const long begin = (long)((uintptr_t)word & -page);
  if (system_call(SYSCALL_MPROTECT, begin, (long)page, PROTECT_READ_WRITE, 0, 0, 0) != 0) {
    give_up("the kernel does not let it change its own headers", "");
  }
  *word = value;
  if (system_call(SYSCALL_MPROTECT, begin, (long)page, protection_of(host), 0, 0, 0) != 0) {
    give_up("the kernel does not let it change its own headers", "");
  }
}

const char* restore_headers(struct segment* segments, size_t count, uintptr_t bias, uintptr_t entry,
                            uint32_t deferred, uintptr_t page) {
  const char* path = NULL;
  for (struct segment* segment = segments; segment < segments + count; ++segment) {
    const uintptr_t start = bias + segment->address;
    // Both entry points lie within 2 GiB, so the upper half stays.
    if (segment->type == SEGMENT_LOADED && segment->offset == 0 && segment->file_size != 0) {
      uint32_t* field = (uint32_t*)(start + offsetof(struct file_header, entry));
      overwrite_header(segments, count, bias, field, entry, page);
    }
    if (segment->type == deferred)
      overwrite_header(segments, count, bias, &segment->type, SEGMENT_INTERPRETER, page);
    if (segment->type == SEGMENT_INTERPRETER) path = (const char*)start;
  }
  return path;
}
