// Greets its argument, then adds up the numbers on its input, one to a line. It needs no C library.
#include <freestanding.h>

__attribute__((noinline)) static void say(const char* text) { write(1, text, strlen(text)); }

__attribute__((noinline)) static void say_number(unsigned long number) {
  if (number >= 10) say_number(number / 10);
  const char digit = (char)('0' + number % 10);
  write(1, &digit, 1);
}

int main(int argc, char** argv) {
  unsigned long sum = 0;
  unsigned long number = 0;
  say("hello, ");
  say(argc > 1 ? argv[1] : "world");
  say("\n> ");
  for (char next; read(0, &next, 1) == 1;) {
    if (next == '\n') {
      sum += number;
      number = 0;
      say_number(sum);
      say("\n> ");
    } else if (next >= '0' && next <= '9') {
      number = number * 10 + next - '0';
    } else {
      write(2, "not a number\n", 13);
      return 1;
    }
  }
  return 0;
}
