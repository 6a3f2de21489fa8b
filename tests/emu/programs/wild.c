// What a failed attack or a broken rewriter does to a guest; for the emulator only.
//   wild code N    runs N pieces of random bytes, each in a child
//   wild much N    runs N different pieces of real code, more than the emulator can keep translated
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096 };

static void run_random_bytes(unsigned char* page) {
  unsigned char* code = page + PAGE - 64;
  for (int i = 0; i < 64; i++) code[i] = (unsigned char)random();
  __builtin___clear_cache((char*)code, (char*)code + 64);
  if (fork() == 0) {
    close(1);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
    ((void (*)(void))code)();
    _exit(0);
  }
  wait(NULL);
}

__attribute__((section("movable"), noipa)) static long sum(const volatile long* words) {
  long total = 0;
#pragma GCC unroll 200
  for (int i = 0; i < 200; i++) total += words[i];
  return total;
}
extern const char __start_movable[], __stop_movable[];

static void run_fresh_copy(unsigned char* page, long value) {
  static long words[200];
  words[199] = value;
  memcpy(page, __start_movable, __stop_movable - __start_movable);
  __builtin___clear_cache((char*)page, (char*)page + PAGE);
  if (((long (*)(long*))page)(words) != value || sum(words) != value) abort();
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  unsigned char* page = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
  for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
    if (strcmp(argv[1], "code") == 0) {
      run_random_bytes(page);
    } else {
      run_fresh_copy(page, left);
    }
  }
  puts("ok");
  return 0;
}
