// What the kernel says of this process: which file lies at an address, and which limit was met.
// SPDX-License-Identifier: MIT
#include "rewriters/oscar/guest/oscar.h"

enum { CURRENT_FOLDER = -100, READ_AND_CLOSE_ON_EXEC = 02000000, USUAL_MAPPING_LIMIT = 65530 };
// The kernel refuses a few short of the limit, and qemu-user does not show its own mappings.
enum { UNSEEN_MAPPINGS = 256, FEWEST_MAPPINGS = 4 };

struct reader {
  long descriptor, at, size;
  char buffer[512];
};

static void open_reader(struct reader* reader, const char* path) {
  reader->descriptor =
      system_call(SYS_openat, CURRENT_FOLDER, (long)path, READ_AND_CLOSE_ON_EXEC, 0, 0, 0);
  reader->at = reader->size = 0;
}

static void close_reader(const struct reader* reader) {
  if (reader->descriptor >= 0) system_call(SYS_close, reader->descriptor, 0, 0, 0, 0, 0);
}

// Cuts a long line short, and ends it with a zero byte.
static int read_line(struct reader* reader, struct line* line) {
  for (line->size = 0;;) {
    if (reader->at == reader->size) {
      reader->at = 0;
      reader->size = system_call(SYS_read, reader->descriptor, (long)reader->buffer,
                                 sizeof reader->buffer, 0, 0, 0);
      if (reader->size <= 0) return 0;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.*): the kernel has filled it
    const char next = reader->buffer[reader->at++];
    line->text[line->size] = 0;
    if (next == '\n') return 1;
    if (line->size < sizeof line->text - 1) line->text[line->size++] = next;
  }
}

uint64_t parse_number(const char** text, unsigned base) {
  uint64_t value = 0;
  for (;; ++*text) {
    const unsigned digit = **text >= 'a' ? **text - 'a' + 10 : **text - '0';
    if (digit >= base) return value;
    value = (value * base) + digit;
  }
}

void add_decimal(struct line* line, uint64_t value) {
  if (value >= 10) add_decimal(line, value / 10);
  add_hex(line, value % 10);
}

// A file's first mapping is where its offsets count from.
void add_place(struct line* line, uintptr_t address) {
  struct reader maps;
  struct line entry;
  uintptr_t base = 0;
  const char* name = NULL;
  for (open_reader(&maps, "/proc/self/maps"); name == NULL && read_line(&maps, &entry);) {
    const char *text = entry.text, *file = NULL;
    const uintptr_t begin = parse_number(&text, 16);
    if (begin > address || *text++ != '-') break;
    const uintptr_t end = parse_number(&text, 16);
    text += sizeof " r-xp";
    const int is_first = parse_number(&text, 16) == 0;
    for (; *text != 0; ++text) file = *text == '/' ? text + 1 : file;
    if (file != NULL && is_first) base = begin;
    if (address < end) name = file;
  }
  close_reader(&maps);
  add_text(line, name != NULL ? name : "");
  add_text(line, name != NULL ? "+0x" : "0x");
  add_hex(line, name != NULL ? address - base : address);
}

int is_mapped(uintptr_t address) {
  char resident = 0;
  return system_call(SYS_mincore, (long)(address & -settings.page), 1, (long)&resident, 0, 0, 0) ==
         0;
}

void fail_with(struct line* line) {
  line->text[line->size] = 0;
  rewritelab_fail(line->text);
}

// The limit on mappings if the process has reached it, and 0 if not.
static uint64_t limit_reached(void) {
  struct reader reader;
  struct line line;
  uint64_t limit = USUAL_MAPPING_LIMIT, count = 0;
  open_reader(&reader, "/proc/sys/vm/max_map_count");
  const char* text = line.text;
  if (read_line(&reader, &line)) limit = parse_number(&text, 10);
  close_reader(&reader);
  for (open_reader(&reader, "/proc/self/maps"); read_line(&reader, &line);) ++count;
  close_reader(&reader);
  // Our own count must do without /proc, and when qemu-user has no room left to make the list.
  return (count >= FEWEST_MAPPINGS ? count : cell_count()) + UNSEEN_MAPPINGS < limit ? 0 : limit;
}

int is_out_of_mappings(void) { return limit_reached() != 0; }

void fail_if_out_of_mappings(void) {
  const uint64_t limit = limit_reached();
  if (limit == 0) return;
  struct line line;
  start_line(&line, "oscar: the process has all the ");
  add_decimal(&line, limit);
  add_text(&line, " mappings that vm.max_map_count allows; raise that, or use a larger share=N");
  fail_with(&line);
}

void fail_for_limit(void) {
  fail_if_out_of_mappings();
  rewritelab_fail("oscar: the kernel gives no more address space or memory; raise ulimit -v");
}
