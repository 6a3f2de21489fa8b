// A toy forking server that asks each visitor for a password, and is vulnerable on purpose.
//
// A connection says a 16-bit length and that many bytes, and is told whether it may come in.
// forking.h describes how connections travel over stdin and stdout.
//
// It has one bug, in ask_password: the length is not checked. There is no bug that reads.
#include <stdint.h>

#include "forking.h"

enum { PASSWORD_SIZE = 32, NAME_SIZE = 16 };

struct door {
  char name[NAME_SIZE];
  char password[PASSWORD_SIZE];
};

// Not inlined, so that the bug has a return address of its own at every optimization level.
__attribute__((noinline)) static bool ask_password(const struct door* door) {
  char guess[PASSWORD_SIZE] = {0};
  uint16_t size = 0;
  receive_all(STDIN, &size, sizeof size);
  receive_all(STDIN, guess, size);  // the bug
  return memcmp(guess, door->password, PASSWORD_SIZE) == 0;
}

static void answer(const void* context) {
  const struct door* door = context;
  tell(STDOUT, ask_password(door) ? "Welcome to " : "No entry to ");
  send_all(STDOUT, door->name, NAME_SIZE);
  tell(STDOUT, ". Have a good day.\n");
}

int main(void) {
  struct door door = {"the reading room", "open sesame"};
  return serve_connections(answer, &door);
}
