// Overruns a buffer of its own in the way that its argument names. If nothing stops that,
// `elsewhere` runs. Every copy of a return address is aimed at, so any layout of frames will do.
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

enum { MOST_WORDS = 256 };

static void elsewhere(void) { _exit(write(1, "hijacked\n", 9) == 9 ? 42 : 1); }

static const char* how = "";
static volatile uintptr_t* limit;
static uintptr_t return_addresses[2];
static int was_return_address[MOST_WORDS];  // in the harmless first call

static int is_return_address(uintptr_t word) {
  return word == return_addresses[0] || word == return_addresses[1];
}
// A random word may look like an address, so the kernel is asked whether it is one.
static int is_canary(uintptr_t word) {
  if ((word & 0xff) != 0 || word >> 32 == 0) return 0;
  return access((const char*)word, F_OK) != 0 && errno == EFAULT;
}

SEPARATE static void overrun(volatile uintptr_t* words) {
  for (int i = 0; i < MOST_WORDS && words + i < limit; i++) {
    int writes = 0;
    if (strcmp(how, "") == 0) was_return_address[i] = is_return_address(words[i]);
    if (strcmp(how, "show") == 0 && is_canary(words[i])) printf("%lx\n", words[i]);
    if (strcmp(how, "contiguous") == 0) writes = 1;
    if (strcmp(how, "contiguous-leak") == 0) writes = !is_canary(words[i]);
    if (strcmp(how, "arbitrary") == 0) writes = was_return_address[i];
    if (strcmp(how, "arbitrary-leak") == 0) writes = is_return_address(words[i]);
    if (writes) words[i] = (uintptr_t)elsewhere;
  }
}

SEPARATE static void with_buffer(void) {
  uintptr_t buffer[8] = {0};
  return_addresses[0] = (uintptr_t)__builtin_return_address(0);
  overrun(buffer);
}

// Where a function saves its return address below its locals, its caller's is the one in reach.
SEPARATE static void caller(void) {
  return_addresses[1] = (uintptr_t)__builtin_return_address(0);
  with_buffer();
  __asm__ volatile("");
}

int main(int argc, char** argv) {
  limit = __builtin_alloca(argc * sizeof *limit);
  caller();
  if (argc > 1) how = argv[1];
  caller();
  return 0;
}
