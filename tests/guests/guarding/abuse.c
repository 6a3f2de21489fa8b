// Misuses its own system calls as an attacker would. `abuse HOW DISTANCE` is given the distance of
// a function from an anchor, so that it takes no function's address. It prints "reached" if the
// call was made.
#include "check.h"
//
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

typedef long function(long, long, long);

static volatile long sink;
static char page[4096] __attribute__((aligned(65536)));

// The C library's `getppid` is the anchor for its other functions, and this one for the program's.
__attribute__((noinline)) long anchor(long first, long second, long third) {
  return first + second + third;
}

__attribute__((noinline)) void protect_page(void) {
  sink = mprotect(page, sizeof page, PROT_READ);
  sink += 1;
}

__attribute__((noinline)) void finish(void) {
  protect_page();
  CHECK_EQ(write(1, "reached\n", 8), 8);
  _exit(0);
}

__attribute__((noinline)) static long jump_to(function* target) {
  return target((long)page, sizeof page, PROT_READ);  // a tail call, as in nginx
}

// Its return address lies somewhere above its variables.
__attribute__((noinline)) static void return_to(uintptr_t target) {
  volatile uintptr_t first = 0;
  const uintptr_t own = (uintptr_t)__builtin_return_address(0);
  sink = getppid();
  volatile uintptr_t* word = &first;
  __asm__("" : "+r"(word));
  for (int i = -8; i < 16; ++i) {
    if (word[i] == own) word[i] = target;
  }
}

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "properly";
  const long distance = argc > 2 ? strtol(argv[2], NULL, 0) : 0;
  function* in_library = (function*)((uintptr_t)getppid + distance);
  const uintptr_t in_program = (uintptr_t)anchor + distance;
  if (strcmp(how, "call") == 0) sink = in_library((long)page, sizeof page, PROT_READ);
  if (strcmp(how, "jump") == 0) sink = jump_to(in_library);
  if (strcmp(how, "point") == 0) ((void (*)(void))in_program)();
  if (strcmp(how, "return") == 0) return_to(in_program);
#ifdef ANY_NUMBER
  if (strcmp(how, "number") == 0) sink = syscall(distance, -1, 0, 0);
#endif
  if (strcmp(how, "properly") == 0) finish();
  puts("reached");
  return 0;
}
