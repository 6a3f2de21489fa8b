// Makes and frees small objects, of which a few hundred are alive at a time. It brings its own
// allocator, under the names by which a heap defense finds one.
#include "../../attacks/victims/allocator.h"
#include "workload.h"

enum { ALIVE = 256, OBJECTS = 1000, WORDS = 8, USES = 40 };

uint64_t work(uint64_t seed) {
  uint64_t* objects[ALIVE] = {0};
  uint64_t sum = 0;
  for (int n = 0; n < OBJECTS; n++) {
    uint64_t** place = &objects[draw(&seed, ALIVE)];
    free(*place);
    uint64_t* object = *place = malloc(WORDS * sizeof *object);
    if (object == NULL) _exit(1);
    for (int use = 0; use < USES * WORDS; use++) object[use % WORDS] = sum = mix(sum, seed + use);
  }
  for (int n = 0; n < ALIVE; n++) {
    if (objects[n] != NULL) sum = mix(sum, objects[n][0]);
    free(objects[n]);
  }
  return sum;
}
