// Frames for a debugger to find: at a function's start, and at a fault in the middle of one.
#include <stdlib.h>

static const int* volatile nowhere;

__attribute__((noinline)) int inner(const char* text) { return (int)strtol(text, NULL, 10) + 1; }

__attribute__((noinline)) int faulting(const char* text) {
  volatile long frame[40];
  frame[7] = strtol(text, NULL, 10);
  return *nowhere + (int)frame[7];
}

__attribute__((noinline)) int outer(const char* text) {
  const int first = inner(text);
  return first + faulting(text);
}

int main(void) {
  const char* volatile text = "41";
  return outer(text) != 42;
}
