#include "io.h"

enum { STATUS_HUNG_UP = 1 };

void read_all(int descriptor, char* data, size_t size) {
  while (size != 0) {
    long done = read(descriptor, data, size);
    if (done <= 0) _exit(STATUS_HUNG_UP);
    data += done;
    size -= done;
  }
}

void write_all(int descriptor, const char* data, size_t size) {
  while (size != 0) {
    long done = write(descriptor, data, size);
    if (done <= 0) _exit(STATUS_HUNG_UP);
    data += done;
    size -= done;
  }
}

void say(const char* text) { write_all(STDOUT, text, strlen(text)); }

void say_number(long number) {
  char text[WORD_SIZE];
  char* start = text + sizeof text;
  unsigned long rest = number < 0 ? -(unsigned long)number : (unsigned long)number;
  *--start = '\n';
  do *--start = (char)('0' + rest % 10);
  while (rest /= 10);
  if (number < 0) *--start = '-';
  write_all(STDOUT, start, text + sizeof text - start);
}

void read_word(char word[WORD_SIZE]) {
  size_t length = 0;
  for (;;) {
    char letter;
    read_all(STDIN, &letter, 1);
    if (letter == ' ' || letter == '\n') break;
    if (length < WORD_SIZE - 1) word[length++] = letter;
  }
  word[length] = '\0';
}

long parse_number(const char* text) {
  int negative = *text == '-';
  unsigned long value = 0;
  for (text += negative; *text >= '0' && *text <= '9'; text++) value = value * 10 + (*text - '0');
  return (long)(negative ? -value : value);
}

long read_number(void) {
  char word[WORD_SIZE];
  read_word(word);
  return parse_number(word);
}
