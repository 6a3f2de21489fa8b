// Prints each line of stdin backward. It has a heap of its own, with blocks of one size.
#include <freestanding.h>

struct letter {
  struct letter* next;
  char value;
};

static struct letter heap[1 << 12];
static struct letter* unused = heap;
static struct letter* freed;

__attribute__((noinline)) void* malloc(size_t size) {
  struct letter* block = freed;
  if (block == NULL) return size <= sizeof *block && unused < heap + (1 << 12) ? unused++ : NULL;
  freed = block->next;
  return block;
}

__attribute__((noinline)) void free(void* block) {
  ((struct letter*)block)->next = freed;
  freed = block;
}

int main(void) {
  struct letter* line = NULL;
  for (char value = 0; read(0, &value, 1) == 1;) {
    struct letter* letter = malloc(sizeof *letter);
    if (letter == NULL) return 1;
    *letter = (struct letter){line, value};
    line = letter;
    while (value == '\n' && line != NULL) {
      letter = line;
      line = line->next;
      write(1, &letter->value, 1);
      free(letter);
    }
  }
  return 0;
}
