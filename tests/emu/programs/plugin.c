// The library that plugin_host.c opens.
#ifndef BASE
#define BASE 0
#endif

static __thread int calls;
static int base;

__attribute__((constructor)) static void start(void) { base = BASE; }

int count(void) { return base + ++calls; }
