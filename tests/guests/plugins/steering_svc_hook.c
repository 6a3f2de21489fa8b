// The steering plugin as one writes it for svc-hook.
#include <stdlib.h>

#include "steering.h"

typedef long call(long, long, long, long, long, long, long, long);
static call* next;

static long hook(long a, long b, long c, long d, long e, long f, long number, long from) {
  long result = 0, given[] = {a, b, c, d, e, f};
  if (steer(number, given, &result)) return result;
  return next(given[0], b, c, d, e, f, number, from);
}

int __hook_init(long unused, void* slot) {
  option_value = strtol(getenv("STEERING_VALUE"), NULL, 10);
  next = *(call**)slot;
  *(call**)slot = hook;
  return 0;
}
