// SPDX-License-Identifier: MIT
#include "rewriters/bastion/guest/checks.h"

int check_bindings(const struct suspect* suspect, struct verdict* verdict) {
  accuse(suspect, verdict, "arguments");
  say(verdict, "no binding was made");
  return 0;
}
