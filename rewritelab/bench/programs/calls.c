// Makes the cheapest system call that a freestanding program has, and nothing else.
#include "workload.h"

enum { CALLS = 500 };

uint64_t work(uint64_t seed) {
  for (int n = 0; n < CALLS; n++) seed = mix(seed, read(0, &seed, 0));
  return seed;
}
