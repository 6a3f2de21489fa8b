// A toy victim, vulnerable on purpose. Commands: `name LENGTH` and then the bytes, `card LENGTH`,
// `greet` and `quit`. Its two bugs: neither `name` nor `card` checks the length.
#include <stddef.h>

// From the sources in rewritelab.extend.SUPERVISED.
void read_all(int descriptor, char* data, size_t size);
void write_all(int descriptor, const char* data, size_t size);
void say(const char* text);
void read_word(char word[24]);
long read_number(void);

static void say_hello(const char* name) {
  say("hello, ");
  say(name);
  say("\n");
}

struct visitor {
  char name[16];
  void (*greet)(const char* name);
} visitor = {.greet = say_hello};

void serve(void) {
  for (;;) {
    char command[24];
    say("greeter> ");
    read_word(command);
    if (command[0] == 'n') read_all(0, (char*)&visitor, read_number());
    if (command[0] == 'c') write_all(1, (const char*)&visitor, read_number());
    if (command[0] == 'g') visitor.greet(visitor.name);
    if (command[0] == 'q') return;
  }
}
