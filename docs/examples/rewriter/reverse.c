// Prints the lines of stdin in reverse order.
#include <stdio.h>
#include <stdlib.h>

static void reverse(void) {
  char* line = NULL;
  size_t size = 0;
  if (getline(&line, &size, stdin) > 0) {
    reverse();
    fputs(line, stdout);
  }
  free(line);
}

int main(void) {
  reverse();
  return 0;
}
