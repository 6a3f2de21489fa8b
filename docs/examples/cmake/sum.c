#include "sum.h"

#include <stdlib.h>

long sum(FILE* numbers) {
  long total = 0;
  char line[32];
  while (fgets(line, sizeof line, numbers)) {
    total += strtol(line, NULL, 10);
  }
  return total;
}
