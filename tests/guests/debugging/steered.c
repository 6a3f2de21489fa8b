// A program for gdb to steer. Its argument chooses what it does.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile long total;
static const char greeting[] = "hello, gdb";

__attribute__((noinline)) static long add(long left, long right) { return left + right; }
__attribute__((noinline)) static double halve(double value) { return value / 2; }

// Nearly every instruction here depends on flags or on the one before.
__attribute__((noinline)) static unsigned long churn(unsigned long state) {
  unsigned __int128 wide = 0;
  for (int round = 0; round < 12; round++) {
    wide += state;
    state = state * 6364136223846793005UL + (long)state / 7 + (state < (unsigned long)wide);
    if (state & 4) state ^= (unsigned long)(wide >> 64);
  }
  return state;
}

static void* work(void* number) {
  total += add((long)number, 100);
  return NULL;
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "crash") == 0) return *(volatile int*)(total + 8);  // NOLINT
  if (strcmp(mode, "abort") == 0) abort();
  if (strcmp(mode, "exec") == 0) execl(argv[0], argv[0], (char*)NULL);
  while (strcmp(mode, "spin") == 0) total += 1;
  if (strcmp(mode, "threads") == 0) {
    pthread_t threads[2];
    for (long n = 0; n < 2; n++) pthread_create(&threads[n], NULL, work, (void*)(n + 1));  // NOLINT
    for (long n = 0; n < 2; n++) pthread_join(threads[n], NULL);
  }
  total += add(20, 22);
  printf("%s %ld %g %lx\n", greeting, total, halve(5), churn(argc));
  return 7;
}
