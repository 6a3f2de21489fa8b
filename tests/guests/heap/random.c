// Asks for random bytes in the way that glibc's allocator does at its start, and mkstemp later.
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

int main(void) {
  unsigned long* volatile word = malloc(sizeof *word);
  const int failed = getrandom(word, sizeof *word, GRND_NONBLOCK) < 0 || printf("%lx\n", *word) < 0;
  free(word);
  return failed;
}
