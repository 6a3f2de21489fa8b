// An errand in one function. Calling it gains nothing, but entering it past its check does.
#include "operator.h"

NAMED static void hand_over(void) {
  if (!operator_is_present) return;
  write_all(supervisor, token, TOKEN_SIZE);
  say("handed over\n");
  _exit(0);
}

void run_errand(void) { hand_over(); }
