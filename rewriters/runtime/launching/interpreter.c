// Maps the dynamic loader as the kernel would have, at the base that `choose_bias` gives.
// SPDX-License-Identifier: MIT
#include "rewriters/runtime/launching/launching.h"

enum { MOST_SEGMENTS = 32 };

static int read_at(long file, void* to, size_t size, uint64_t offset) {
  return system_call(SYSCALL_PREAD, file, (long)to, (long)size, (long)offset, 0, 0) == (long)size;
}

static int map(uintptr_t begin, uintptr_t end, int protection, long file, uint64_t offset) {
  const int flags = MAP_AT_ADDRESS | (file < 0 ? MAP_UNRESERVED_MEMORY : MAP_PRIVATE_FILE);
  return begin >= end || !is_error(system_call(SYSCALL_MMAP, (long)begin, (long)(end - begin),
                                               protection, flags, file, (long)offset));
}

static int map_segment(long file, const struct segment* segment, uintptr_t bias, uintptr_t page) {
  const uintptr_t start = bias + segment->address, file_end = start + segment->file_size;
  const uintptr_t zeros = round_up(file_end, page);
  const int protection = protection_of(segment);
  if (!map(start & -page, zeros, protection, file, segment->offset & -page)) return 0;
  if (segment->size > segment->file_size && (protection & ~PROTECT_READ_EXECUTE) != 0) {
    for (uintptr_t at = file_end; at < zeros; ++at) *(volatile char*)at = 0;
  }
  return map(zeros, round_up(start + segment->size, page), protection, -1, 0);
}

struct interpreter map_interpreter(const char* path, uintptr_t page) {
  enum { POSITION_INDEPENDENT = 3 };
  const long file = open_to_read(path);
  if (is_error(file)) give_up("cannot open the dynamic loader ", path);
  struct file_header header;
  struct segment segments[MOST_SEGMENTS];
  if (!read_at(file, &header, sizeof header, 0) || header.magic != ELF_MAGIC ||
      header.type != POSITION_INDEPENDENT || header.segment_size != sizeof *segments ||
      header.segment_count > MOST_SEGMENTS ||
      !read_at(file, segments, header.segment_count * sizeof *segments, header.segments)) {
    give_up("this is no dynamic loader: ", path);
  }
  const uintptr_t bias = choose_bias(segments, header.segment_count, page);
  for (int i = 0; i < header.segment_count; ++i) {
    if (segments[i].type == SEGMENT_LOADED && !map_segment(file, &segments[i], bias, page)) {
      give_up("cannot map the dynamic loader ", path);
    }
  }
  system_call(SYSCALL_CLOSE, file, 0, 0, 0, 0, 0);
  return (struct interpreter){bias, bias + header.entry};
}
