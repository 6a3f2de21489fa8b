// The shapes as a library, for sites.c.
#include "shapes.h"

static long add_one(long value) { return value + 1; }
static void* pick(void) { return (void*)add_one; }
long is_picked(long value) __attribute__((ifunc("pick")));
