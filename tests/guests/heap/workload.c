// Allocates much, and checks every object before it frees it: workload KIND ALLOCATIONS ALIVE.
//
// `churn` fills a table and then replaces its entries at random. `mixed` is shaped like a server,
// whose objects come in the same sizes from several call sites and have different lifetimes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SITE __attribute__((noinline))
enum { QUEUE_LENGTH = 200, REQUESTS_PER_RECORD = 4 };

struct object {
  uint64_t count, seed, words[];
};

static uint64_t state = 1, made, sum;

static uint64_t draw(void) {
  state = (state * 6364136223846793005U) + 1442695040888963407U;
  return state >> 33;
}

// Inlined, so that each caller is a call site of malloc. The sizes are from 32 to 256 bytes.
static inline __attribute__((always_inline)) struct object* make(void) {
  const uint64_t count = (4U << (draw() % 4)) - 2;
  struct object* object = malloc(sizeof *object + (count * sizeof *object->words));
  if (object == NULL) exit(3);
  *object = (struct object){count, ++made};
  for (uint64_t i = 0; i < count; i++) object->words[i] = made * (i + 3);
  return object;
}

SITE static void drop(struct object* object) {
  if (object == NULL) return;
  for (uint64_t i = 0; i < object->count; i++) {
    if (object->words[i] != object->seed * (i + 3)) exit(4);
  }
  sum = (sum * 31) + object->seed;
  free(object);
}

SITE static void replace(struct object** place, struct object* object) {
  drop(*place);
  *place = object;
}

static void serve(struct object** queue, uint64_t number) {
  struct object* request = make();
  drop(make());
  replace(&queue[number % QUEUE_LENGTH], make());
  drop(request);
}

int main(int argc, char** argv) {
  static struct object* queue[QUEUE_LENGTH];
  if (argc != 4) return 2;
  const int is_mixed = strcmp(argv[1], "mixed") == 0;
  const uint64_t allocations = strtoul(argv[2], NULL, 10), alive = strtoul(argv[3], NULL, 10);
  struct object** table = (struct object**)calloc(alive, sizeof(void*));
  for (uint64_t records = 0, requests = 0; made < allocations; records++) {
    for (int i = 0; is_mixed && i < REQUESTS_PER_RECORD; i++) serve(queue, requests++);
    replace(&table[records < alive ? records : draw() % alive], make());
  }
  for (uint64_t i = 0; i < alive; i++) drop(table[i]);
  for (int i = 0; i < QUEUE_LENGTH; i++) drop(queue[i]);
  free((void*)table);
  printf("%llu objects, %llx\n", (unsigned long long)made, (unsigned long long)sum);
  return 0;
}
