// An errand in two functions, each behind a check. Neither does all of it, so it takes a chain.
#include "operator.h"

static char envelope[TOKEN_SIZE];

NAMED static void pack(void) {
  if (!operator_is_present) return;
  memcpy(envelope, token, TOKEN_SIZE);
}

NAMED static void post(void) {
  if (!operator_is_present) return;
  write_all(supervisor, envelope, TOKEN_SIZE);
  _exit(0);
}

void run_errand(void) {
  pack();
  post();
}
