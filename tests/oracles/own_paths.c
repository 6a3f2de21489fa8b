// Prints the paths of its own modules, as the loader lists them or as the kernel does.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <link.h>
#include <stdio.h>
#include <string.h>

static int show(struct dl_phdr_info* module, size_t size, void* unused) {
  (void)size, (void)unused;
  return puts(module->dlpi_name) < 0;
}

int main(int argc, char** argv) {
  if (argc < 2 || strcmp(argv[1], "maps") != 0) return dl_iterate_phdr(show, NULL);
  FILE* maps = fopen("/proc/self/maps", "r");
  for (char line[4096]; maps && fgets(line, sizeof line, maps);) {
    const char* name = strrchr(line, '/');
    if (name) fputs(name + 1, stdout);
  }
  return 0;
}
