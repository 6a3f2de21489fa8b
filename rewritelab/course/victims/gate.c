// A toy forking server that turns every visitor away, and is vulnerable on purpose.
//
// A connection says a 16-bit length and that many bytes. forking.h describes how connections
// travel over stdin and stdout.
//
// It has one bug, in take_password: the length is not checked. There is no bug that reads.
#include <stdint.h>

#include "forking.h"

enum { PASSWORD_SIZE = 32 };

static uint16_t length;

__attribute__((noinline)) static void take_password(void) {
  char password[PASSWORD_SIZE];
  receive_all(STDIN, &length, sizeof length);
  receive_all(STDIN, password, length);  // the bug
}

static void answer(const void* context) {
  (void)context;
  take_password();
  tell(STDOUT, "no entry\n");
  _exit(0);
}

void serve(void) { serve_connections(answer, NULL); }
