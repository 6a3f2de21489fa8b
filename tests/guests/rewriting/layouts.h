// Lets a rewritten test program see where its own bodies are, which only /proc can tell it.
#pragma once

#include "check.h"
//
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>

extern const Elf64_Ehdr __ehdr_start;  // NOLINT(bugprone-reserved-identifier)

// The ends are kept inverted, so that a search of memory does not find the searcher's own copies.
struct mapping {
  uintptr_t not_begin, not_end;
  char access[5];
  unsigned long inode;
  int is_named;
};

static inline int is_inside(const struct mapping* mapping, uintptr_t address) {
  return ~address <= mapping->not_begin && ~address > mapping->not_end;
}

static inline uintptr_t inverted_hex(const char** text) {
  uintptr_t inverted = ~(uintptr_t)0;
  for (; **text != '-' && **text != ' '; ++*text) {
    inverted = inverted << 4 | (15 - (**text <= '9' ? **text - '0' : **text - 'a' + 10));
  }
  ++*text;
  return inverted;
}

static inline int read_mappings(struct mapping* mappings) {
  static char text[1 << 16];
  const int file = CHECK_OK(open("/proc/self/maps", O_RDONLY));
  size_t size = 0;
  for (long more = 0; (more = read(file, text + size, sizeof text - 1 - size)) > 0;) size += more;
  close(file);
  text[size] = 0;
  int count = 0;
  for (char* line = strtok(text, "\n"); line != NULL; line = strtok(NULL, "\n")) {
    struct mapping* mapping = &mappings[count++];
    const char* rest = line;
    mapping->not_begin = inverted_hex(&rest);
    mapping->not_end = inverted_hex(&rest);
    memcpy(mapping->access, rest, 4);
    for (int field = 0; field < 3; field++) rest = strchr(rest, ' ') + 1;
    mapping->inode = strtoul(rest, NULL, 10);
    mapping->is_named = strpbrk(rest, "/[") != NULL && strstr(rest, "/dev/zero") == NULL;
  }
  return count;
}

// The one mapping that can be used in the region which the file reserves.
static inline struct mapping bodies(void) {
  static struct mapping mappings[512];
  const Elf64_Phdr* segment = (const Elf64_Phdr*)getauxval(AT_PHDR);
  while (segment->p_type != PT_LOAD) segment++;
  const uintptr_t bias = (uintptr_t)&__ehdr_start - segment->p_vaddr;
  while (segment->p_type != PT_LOAD || segment->p_flags != 0) segment++;
  // The layout may change between two reads of the file.
  for (;;) {
    for (int i = read_mappings(mappings); i-- > 0;) {
      const uintptr_t offset = ~(mappings[i].not_begin + bias + segment->p_vaddr);
      if (offset < segment->p_memsz && memcmp(mappings[i].access, "---", 3) != 0)
        return mappings[i];
    }
  }
}

static inline uintptr_t layout(void) { return bodies().not_begin; }

static inline int status_of_child(void (*work)(void)) {
  const pid_t child = CHECK_OK(fork());
  if (child == 0) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    close(2);
    work();
    _exit(0);
  }
  int status = 0;
  CHECK_EQ(waitpid(child, &status, 0), child);
  return status;
}

static inline void crash(void) { *(volatile int*)getauxval(AT_IGNORE) = 0; }
static inline void do_nothing(void) {}
