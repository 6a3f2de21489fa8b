// Prints clocks and random bytes. With an argument it first does what a defense might add.
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

int main(int argc, char** argv) {
  (void)argv;
  unsigned long words[3];
  if (argc > 1) {
    for (volatile long i = 0; i < 1000000; i++) continue;
    if (getrandom(words, sizeof words, 0) < 0) return 1;
  }
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (getrandom(words, 2 * sizeof words[0], 0) < 0) return 1;
  printf("%ld.%09ld %ld %lx %lx\n", now.tv_sec, now.tv_nsec, clock(), words[0], words[1]);
  return 0;
}
