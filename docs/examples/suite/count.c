// Counts the bytes of stdin, or with -l its lines.
#include <freestanding.h>

static void print(unsigned long number) {
  char text[24];
  unsigned long start = sizeof text;
  text[--start] = '\n';
  do {
    text[--start] = (char)('0' + (number % 10));
    number /= 10;
  } while (number != 0);
  write(1, text + start, sizeof text - start);
}

int main(int argc, char** argv) {
  const int lines = argc > 1 && argv[1][0] == '-' && argv[1][1] == 'l';
  unsigned long count = 0;
  char byte = 0;
  while (read(0, &byte, 1) == 1) {
    count += !lines || byte == '\n';
  }
  print(count);
  return 0;
}
