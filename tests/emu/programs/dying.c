// Dies in the way that its argument names.
#include "check.h"
//
#include "machine.h"
#include "probe.h"

__attribute__((noinline)) static int peek(const volatile int* address) { return *address; }

int main(int argc, char** argv) {
  char* page = map_pages(1, READ_WRITE);
  const size_t size = write_function(page, 1);
  if (strcmp(argv[1], "illegal") == 0) run_illegal_instruction();
  if (strcmp(argv[1], "in-libc") == 0) return fputs(argv[1], (FILE*)(long)(8 * argc));
  if (strcmp(argv[1], "wild-jump") == 0) calling((void*)0x1230);
  if (strcmp(argv[1], "execute-only") == 0) CHECK_OK(mprotect(page, PAGE, PROT_EXEC));
  if (strcmp(argv[1], "bytes") == 0) {
    for (int i = 2; i < argc; i++) page[i - 2] = strtol(argv[i], NULL, 16);
    CHECK_OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
    calling(page);
  }
  return peek((int*)(page + 8 * size)) + 1;
}
