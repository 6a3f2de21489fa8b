// Calls a small function under each way of keeping a parallel shadow copy on x86_64, and prints
// the nanoseconds that a call takes. The copy lies a constant distance below the stack pointer.
#include <stdio.h>
#include <time.h>

#define COPY "-0x5a48"
#define BY_MOVES "mov (%rsp), %r11; mov %r11, " COPY "(%rsp)\n"
#define BY_POP "popq " COPY "-8(%rsp); sub $8, %rsp\n"
#define BODY "push %rbx; lea 1(%rdi), %rbx; mov %rbx, %rax; pop %rbx\n"
#define FUNCTION(name, code) \
  long name(long);           \
  __asm__(".text; .p2align 6\n" #name ":\n" code)

FUNCTION(plain, BODY "ret");
FUNCTION(moves, BY_MOVES BODY "mov " COPY "(%rsp), %r11; mov %r11, (%rsp); ret");
FUNCTION(pop_and_push, BY_POP BODY "add $8, %rsp; pushq " COPY "-8(%rsp); ret");
// The changes of the stack pointer are folded into the function's own.
FUNCTION(folded, "popq " COPY
                 "-8(%rsp); mov %rbx, -16(%rsp); sub $16, %rsp\n"
                 "lea 1(%rdi), %rbx; mov %rbx, %rax; mov (%rsp), %rbx; add $16, %rsp\n"
                 "pushq " COPY "-8(%rsp); ret");
FUNCTION(jump, BY_POP BODY "add $8, %rsp; jmp *" COPY "-8(%rsp)");

enum { CALLS = 2000000, ROUNDS = 51 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return ((double)time.tv_sec * 1e9) + (double)time.tv_nsec;
}

// Two call sites, so that a return does not always go to the same place.
#define TIME(name, least)                               \
  do {                                                  \
    const double start = now();                         \
    for (long n = 0; n < CALLS;) n = name(name(n));     \
    const double each = (now() - start) / CALLS;        \
    if ((least) == 0 || each < (least)) (least) = each; \
  } while (0)

int main(void) {
  double least[5] = {0};
  for (int round = 0; round < ROUNDS; round++) {
    TIME(plain, least[0]);
    TIME(moves, least[1]);
    TIME(pop_and_push, least[2]);
    TIME(folded, least[3]);
    TIME(jump, least[4]);
  }
  printf("plain %.2f\nmoves %.2f\npop and push %.2f\nfolded %.2f\njump %.2f\n", least[0], least[1],
         least[2], least[3], least[4]);
  return 0;
}
