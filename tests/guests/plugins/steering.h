// What each steering plugin does, whichever hook it is written for. steered.c checks it.
#pragma once

#include <errno.h>
#include <sys/syscall.h>

#include "questions.h"

static long option_value;

// Gives 1 and the result for a call that is not to be made. May change the arguments.
static inline int steer(long number, long* arguments, long* result) {
  static _Atomic long parent_calls;
  if (number == SYS_getppid) ++parent_calls;
  if (number == SYS_write && arguments[0] == FAKE_DESCRIPTOR) arguments[0] = arguments[5];
  if (number == SYS_getuid) {
    *result = FAKE_USER;
  } else if (number == SYS_mkdirat) {
    *result = -EROFS;
  } else if (number == ASK) {
    *result = arguments[0] == PARENT_CALLS_SEEN ? parent_calls : option_value;
  } else {
    return 0;
  }
  return 1;
}
