// Ways of reaching code, and of keeping data among it, that rewriters get wrong.
#include "../check.h"
// check.h comes first.
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "handwritten.h"

#define SEPARATE __attribute__((noinline))

static volatile int zero;

SEPARATE static int falling_switch(int value) {
  volatile int sum = 0;
  switch (value) {
    case 0: sum += 1; __attribute__((fallthrough));
    case 1: sum += 2; __attribute__((fallthrough));
    case 2: sum += 4; __attribute__((fallthrough));
    case 3: sum += 8; break;
    case 4: sum = (int)strlen(current_case); __attribute__((fallthrough));
    case 5: sum *= 2; break;
    case 6: abort();
    case 7: return 70;
    case 8: return falling_switch(zero) + 1;
    default: return -1;
  }
  return sum;
}

CASE(switches) {
  const int expected[] = {15, 14, 12, 8, 16, 0, 0, 70, 16, -1};
  for (int i = zero; i < 10; i++) {
    if (i != 6) CHECK_EQ(falling_switch(i), expected[i]);
  }
}

SEPARATE static int by_labels(const char* program) {
  static const void* const table[] = {&&halt, &&twice, &&once, &&call};
  volatile int value = 0;
  goto* table[*program++];
twice:
  value++;
once:
  value++;
  goto* table[*program++];
call:
  value += falling_switch(zero);
  goto* table[*program++];
halt:
  return value;
}

SEPARATE static int by_differences(const char* program) {
  static const int table[] = {0, &&twice - &&halt, &&once - &&halt, &&call - &&halt};
  volatile int value = 0;
  goto*(&&halt + table[*program++]);
twice:
  value++;
once:
  value++;
  goto*(&&halt + table[*program++]);
call:
  value += falling_switch(zero);
  goto*(&&halt + table[*program++]);
halt:
  return value;
}

CASE(computed_gotos) {
  const char* volatile program = "\1\2\3\2";
  CHECK_EQ(by_labels(program), 19);
  CHECK_EQ(by_differences(program), 19);
}

CASE(jumps_by_arithmetic) {
  for (int skipped = zero; skipped <= 4; skipped++) CHECK_EQ(count_from(skipped), 4 - skipped);
}

SEPARATE static unsigned checksum(const volatile unsigned char* bytes, size_t size) {
  unsigned sum = 0;
  while (size-- > 0) sum = (sum * 31) + *bytes++;
  return sum;
}

CASE(data_that_looks_like_code) {
  CHECK_EQ(checksum(data_in_text, sizeof data_in_text), checksum(same_data, sizeof same_data));
  CHECK_EQ(read_own_literal(), 0x1122334455667788);
}

CASE(calls_without_room) { CHECK_EQ(crowded_calls(falling_switch), 15); }

CASE(registers_across_a_private_call) { CHECK_EQ(sum_across_call(), 1 + 2 + 3 + 4); }

CASE(code_pointers_keep_their_value) { CHECK(return_site() == the_return_site); }

static void skip_fault(int signal, siginfo_t* information, void* context) {
  CHECK_EQ(PROGRAM_COUNTER((ucontext_t*)context), the_fault);
  CHECK(signal == SIGSEGV && information->si_addr == NULL);
  PROGRAM_COUNTER((ucontext_t*)context) = (long)after_the_fault;
}

CASE(a_handler_skips_an_instruction) {
  struct sigaction action = {.sa_sigaction = skip_fault, .sa_flags = SA_SIGINFO};
  struct sigaction old;
  CHECK_OK(sigaction(SIGSEGV, &action, NULL));
  CHECK_EQ(load_or_seven(NULL), 7);
  action.sa_handler = SIG_DFL;
  CHECK_OK(sigaction(SIGSEGV, &action, &old));
  CHECK(old.sa_sigaction == skip_fault);
}

static volatile sig_atomic_t ticks;
static void tick(int signal) { ticks += falling_switch(8) == 16 && signal == SIGALRM; }

// Signals land in the middle of inserted code too.
CASE(a_storm_of_signals) {
  const struct itimerval fast = {{0, 200}, {0, 200}};
  const struct itimerval off = {{0, 0}, {0, 0}};
  signal(SIGALRM, tick);
  CHECK_OK(setitimer(ITIMER_REAL, &fast, NULL));
  while (ticks < 200) CHECK_EQ(by_labels("\3\3") + falling_switch(8), 46);
  CHECK_OK(setitimer(ITIMER_REAL, &off, NULL));
}

static jmp_buf escape;
SEPARATE static int descend(int depth) {
  volatile char frame[depth + 2];
  frame[0] = 1;
  if (depth == 0) longjmp(escape, 5);
  return depth < 0 ? 0 : descend(depth - 1) + frame[0];
}

CASE(long_jumps) {
  if (setjmp(escape) == 0) descend(20 + zero);
  CHECK_EQ(descend(zero - 1), 0);
}

#ifdef FAR
// Puts the moved code out of reach of short jumps.
char distance[FAR];
#endif

int main(int argc, char** argv) { return run_cases(argc, argv); }
