// Reads numbers from the source tree, and leaves their total in the build tree.
#include "sum.h"

#include <stdio.h>
#include <sys/utsname.h>

int main(int argc, char** argv) {
  FILE* numbers = argc == 3 ? fopen(argv[1], "r") : NULL;
  if (!numbers) return 2;
  const long total = sum(numbers);
  if (fclose(numbers) != 0) return 2;

  struct utsname system;
  FILE* report = uname(&system) == 0 ? fopen(argv[2], "w") : NULL;
  if (!report) return 2;
  fprintf(report, "%ld on %s\n", total, system.machine);
  if (fclose(report) != 0) return 2;

  printf("the total is %ld\n", total);
  return total != 42;
}
