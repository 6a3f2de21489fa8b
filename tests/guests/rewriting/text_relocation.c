// Has the loader write an address into its constants, unless IN_DATA puts that word elsewhere.
#include <stdio.h>

#ifdef IN_DATA
#define SECTION ".data"
#else
#define SECTION ".rodata"
#endif

__attribute__((used)) static const char message[] = "ok";
__asm__(".pushsection " SECTION "\n.balign 8\nslot: .8byte message\n.popsection");
extern const char* const slot __attribute__((visibility("hidden")));

int main(void) { return puts(slot) < 0; }
