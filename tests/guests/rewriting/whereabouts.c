// Prints where it was loaded, and what a program can find out about itself that must stay true.
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
static char zeros[1 << 20];
static int initialized = 7;
static int* volatile pointer = &initialized;

struct Found {
  int program, loader;
};

static int visit(struct dl_phdr_info* module, size_t size, void* data) {
  struct Found* found = data;
  found->program += module->dlpi_addr == (uintptr_t)&__ehdr_start &&
                    (uintptr_t)module->dlpi_phdr == getauxval(AT_PHDR);
  found->loader += module->dlpi_addr == getauxval(AT_BASE) && strstr(module->dlpi_name, "/ld-");
  return size == 0;
}

// Prints the file's mappings. Not all engines say which of them are executable.
static void print_mappings(void) {
  char self[4096] = "", line[4200];
  if (readlink("/proc/self/exe", self, sizeof self - 1) <= 0) return;
  printf("exe %s\n", self);
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) {
    const char* name = strstr(line, self);
    if (name && name[strlen(self)] == '\n') printf("mapping %lx\n", strtoul(line, NULL, 16));
  }
}

int main(void) {
  struct Found found = {0, 0};
  dl_iterate_phdr(visit, &found);
  const char* base = (const char*)&__ehdr_start;
  printf("base %lx\nloader %lx\nlibc %lx\n", (long)base, getauxval(AT_BASE), (long)&puts);
  printf("offsets %lx,%lx\n", (char*)main - base, zeros - base);
  print_mappings();
  char* heap = (char*)syscall(SYS_brk, 0);
  zeros[sizeof zeros - 1] += *pointer;
  const int sound = found.program == 1 && found.loader == (getauxval(AT_BASE) != 0) &&
                    getauxval(AT_PHDR) == (uintptr_t)base + __ehdr_start.e_phoff &&
                    getauxval(AT_ENTRY) == (uintptr_t)base + __ehdr_start.e_entry &&
                    (char*)syscall(SYS_brk, heap + 65536) == heap + 65536 &&
                    zeros[sizeof zeros - 1] == 7;
  return sound ? 0 : 1;
}
