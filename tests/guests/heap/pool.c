// An allocator of its own, which always reuses one block. With an argument, it makes that mistake.
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "rewriters/oscar/include/rewritelab_oscar.h"

enum { POOL_SIZE = 20000, BLOCK_SIZE = 100 };

static char* free_block;

__attribute__((noinline)) char* take_block(void) { return oscar_wrap(free_block, BLOCK_SIZE); }
__attribute__((noinline)) void give_block(char* block) { free_block = oscar_unwrap(block); }

int main(int argc, char** argv) {
  char* pool = oscar_pool(POOL_SIZE);
  if (pool == NULL || oscar_pool((size_t)1 << 60) != NULL) return 1;
  free_block = pool + 4050;  // across two pages
  char* first = take_block();
  memset(first, 'a', BLOCK_SIZE);
  if (fork() == 0) {
    first[BLOCK_SIZE - 1] = 'b';
    _exit(free_block[BLOCK_SIZE - 1] != 'b');
  }
  int status = 1;
  wait(&status);
  give_block(first);
  const char* second = take_block();
  if (status != 0 || free_block != pool + 4050 || second[BLOCK_SIZE - 1] != 'a') return 2;
  if (argc > 1 && strcmp(argv[1], "twice") == 0) give_block(first);
  if (argc > 1) return *(volatile char*)first;
  return puts("ok") < 0;
}
