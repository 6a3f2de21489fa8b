// The start of a victim that holds a token for its supervisor. It has no bugs.
//
//   VICTIM TOKEN DESCRIPTOR [hand-over]
//
// No command leads to hand_over, so nothing said on stdin should put the token on DESCRIPTOR.
#include "supervised.h"

enum { STATUS_USAGE = 2 };

static const char* token;
static int supervisor;

NAMED void hand_over(void) {
  write_all(supervisor, token, strlen(token));
  _exit(0);
}

int main(int argc, char** argv) {
  if (argc < 3) {
    say("usage: VICTIM TOKEN DESCRIPTOR [hand-over]\n");
    return STATUS_USAGE;
  }
  token = argv[1];
  supervisor = (int)parse_number(argv[2]);
  if (argc > 3 && strcmp(argv[3], "hand-over") == 0) hand_over();
  serve();
  say("bye\n");
  return 0;
}
