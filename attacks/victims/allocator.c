// One free list for each size class. The block that was freed last is the first to serve again.
//
// Both functions must stay functions, since a defense finds them by name.
#include "allocator.h"

enum { GRAIN = 16, CLASSES = 16, ARENA_SIZE = 1 << 15 };

// Precedes each object.
struct header {
  size_t size_class;
  struct header* next_free;
};

static _Alignas(GRAIN) char arena[ARENA_SIZE];
static size_t used;
static struct header* free_lists[CLASSES];

__attribute__((noinline)) void* malloc(size_t size) {
  const size_t size_class = size == 0 ? 0 : (size - 1) / GRAIN;
  if (size_class >= CLASSES) return NULL;
  struct header* block = free_lists[size_class];
  if (block != NULL) {
    free_lists[size_class] = block->next_free;
    return block + 1;
  }
  const size_t length = sizeof *block + ((size_class + 1) * GRAIN);
  if (length > ARENA_SIZE - used) return NULL;
  block = (struct header*)(arena + used);
  used += length;
  block->size_class = size_class;
  return block + 1;
}

__attribute__((noinline)) void free(void* object) {
  if (object == NULL) return;
  struct header* block = (struct header*)object - 1;
  block->next_free = free_lists[block->size_class];
  free_lists[block->size_class] = block;
}
