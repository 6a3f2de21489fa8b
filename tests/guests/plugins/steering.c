// The steering plugin in our own interface. It builds with a C library and without.
#include "steering.h"

#include <rewritelab_plugin.h>

void rewritelab_on_start(int argc, char** argv, char** environment) {
  const char* text = rewritelab_option("value");
  for (; text != NULL && *text != 0; ++text) option_value = (option_value * 10) + (*text - '0');
}

long rewritelab_on_call(struct rewritelab_call* call) {
  long result = 0;
  return steer(call->number, call->arguments, &result) ? result : rewritelab_perform(call);
}
