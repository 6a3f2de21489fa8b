// Tells the policy where code comes to lie.
// SPDX-License-Identifier: MIT
#include "rewriters/bastion/monitor/tracing.h"

#define OTHER_VERSION "rewrite it again: the policy was made for another version of "

static size_t read_file(const struct file* file, void* to, uint64_t offset, size_t size) {
  const long done = CALL(SYS_pread64, file->descriptor, to, size, offset);
  return is_error(done) ? 0 : done;
}

void add_loaded_file(const char* path, uintptr_t bias) {
  const struct file file = {read_file, open_to_read(path)};
  if (is_error(file.descriptor)) return;  // the vDSO has a name too
  struct file_header header;
  struct segment segment;
  if (read_file(&file, &header, 0, sizeof header) != sizeof header) header.segment_count = 0;
  for (size_t i = 0; i < header.segment_count; ++i) {
    const uint64_t offset = header.segments + (i * sizeof segment);
    if (read_file(&file, &segment, offset, sizeof segment) != sizeof segment) break;
    if (segment.type != SEGMENT_LOADED || !(protection_of(&segment) & PROTECT_EXECUTE)) continue;
    const uintptr_t begin = bias + segment.address;
    const char* other =
        add_mapped_file(policy, &first_space, &file, segment.offset, begin, begin + segment.size);
    if (other != NULL) give_up(OTHER_VERSION, other);
  }
  note_defense_in(&file);
  CALL(SYS_close, file.descriptor);
}

static void say_decimal(struct verdict* text, unsigned number) {
  if (number >= 10) say_decimal(text, number / 10);
  const char digit[] = {(char)('0' + (number % 10)), 0};
  say(text, digit);
}

// The first way needs no /proc and no right to the file. Some sandboxes forbid it.
static long borrow_descriptor(const struct tracee* tracee, int descriptor) {
  const long process = CALL(SYS_pidfd_open, tracee->process);
  if (!is_error(process)) {
    const long copy = CALL(SYS_pidfd_getfd, process, descriptor);
    CALL(SYS_close, process);
    if (!is_error(copy)) return copy;
  }
  struct verdict path = {.length = 0};
  say(&path, "/proc/");
  say_decimal(&path, tracee->thread);
  say(&path, "/fd/");
  say_decimal(&path, descriptor);
  return open_to_read(path.line);
}

const char* follow_mapping(const struct tracee* tracee, uintptr_t result, const char** detail) {
  enum { WITHOUT_FILE = 0x20 };
  const long* arguments = tracee->arguments;
  struct space* space = space_of(tracee);
  const uintptr_t begin = tracee->number == SYS_mmap ? result : (uintptr_t)arguments[0];
  const uintptr_t end = begin + arguments[1];
  if (tracee->number != SYS_mmap) {
    const struct region* known = region_at(space, begin);
    if (known == NULL || known->module == FOREIGN) add_foreign_code(space, begin, end);
    return NULL;
  }
  if ((arguments[3] & WITHOUT_FILE) != 0) {
    add_foreign_code(space, begin, end);
    return NULL;
  }
  const struct file file = {read_file, borrow_descriptor(tracee, (int)arguments[4])};
  if (is_error(file.descriptor)) return "the monitor cannot read a file that it has mapped as code";
  *detail = add_mapped_file(policy, space, &file, arguments[5], begin, end);
  note_defense_in(&file);
  CALL(SYS_close, file.descriptor);
  return *detail == NULL ? NULL : OTHER_VERSION;
}
