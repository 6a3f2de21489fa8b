// What sealed.c asks of the plugin sealing.c.
#pragma once

#include <stdint.h>

enum { QUESTION = 9999 };
enum { ITS_HANDLER, A_SERVICE, THE_SITE, SECRETS };

struct answer {
  uintptr_t frame[4];
  const char* attachment;
  uintptr_t bias, own_begin, own_end;
  uintptr_t inverted[SECRETS];  // so that a search of memory does not find the answer itself
};
