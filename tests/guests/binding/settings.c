#include "settings.h"

#include "calls.h"

char scratch[16];
static int shared = 0600;

void store_in_scratch(long index, const void* data, size_t size) {
  for (size_t i = 0; i < size; i++) scratch[index + (long)i] = ((const char*)data)[i];
}

int* shared_mode(void) { return &shared; }

long apply_mode(int mode) { return CHANGE_MODE("public", mode); }

long apply_shared_mode(void) { return apply_mode(shared); }
