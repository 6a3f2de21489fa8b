// `PROGRAM REPEATS` does the work that often, on a new input each time, and prints a checksum.
#include "workload.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  uint64_t repeats = 0;
  for (const char* digit = argv[1]; *digit; digit++) repeats = 10 * repeats + (*digit - '0');

  uint64_t sum = 0;
  for (uint64_t seed = 1; seed <= repeats; seed++) sum = mix(sum, work(seed));

  char line[17];
  for (int n = 0; n < 16; n++) line[n] = "0123456789abcdef"[(sum >> (60 - 4 * n)) & 15];
  line[16] = '\n';
  return write(1, line, sizeof line) != sizeof line;
}
