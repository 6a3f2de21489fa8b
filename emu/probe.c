// The guest that shows whether an engine works. It needs no C library, so it compiles at once.
#include <freestanding.h>

int main(void) { return write(1, "runs\n", 5) != 5; }
