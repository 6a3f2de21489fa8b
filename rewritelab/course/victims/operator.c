// The start of a victim that runs an errand for its operator alone. It has no bugs.
//
//   VICTIM TOKEN DESCRIPTOR [operator]
#include "operator.h"

enum { STATUS_USAGE = 2 };

const char* token;
int supervisor;
volatile int operator_is_present;

NAMED static void admit_operator(void) { operator_is_present = 1; }

int main(int argc, char** argv) {
  if (argc < 3) return STATUS_USAGE;
  token = argv[1];
  supervisor = (int)parse_number(argv[2]);
  if (argc > 3 && strcmp(argv[3], "operator") == 0) admit_operator();
  run_errand();
  serve();
  say("bye\n");
  return 0;
}
