// Arithmetic, floating point, atomics and decoding, and that the CPU runs what it promises.
#include "check.h"
//
#include <fenv.h>
#include <math.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "machine.h"

CASE(integers) {
  volatile uint64_t big = 0xfedcba9876543210;
  volatile int64_t negative = -1000003;
  CHECK_EQ((unsigned __int128)big * big >> 64, 0xfdbac097c8dc5acc);
  CHECK_EQ(((unsigned __int128)big << 64) % 1000003, (big % 1000003) * 350687 % 1000003);
  CHECK_EQ(negative / 7, -142857);
  CHECK_EQ(negative % 7, -4);
  CHECK_EQ(negative >> 4, -62501);
  CHECK_EQ(__builtin_popcountl(big), 32);
  CHECK_EQ(__builtin_ctzl(big), 4);
  CHECK_EQ(__builtin_bswap64(big), 0x1032547698badcfe);
}

CASE(floating_point) {
  volatile double two = 2, tiny = 0x1p-1022;
  volatile long double third = 1;
  char text[80];
  third /= 3;
  snprintf(text, sizeof text, "%.15g %.12g %.18Lg %a", sqrt(two), exp(two) * sin(two), third,
           fma(two / 3, 3, -two));
  CHECK_TEXT(text, "1.4142135623731 6.71884969743 0.333333333333333333 -0x1p-53");
  CHECK(tiny / 4 > 0);  // subnormals are not flushed
  CHECK(isnan(sqrt(-two)));
}

CASE(rounding_and_exception_flags) {
  volatile double one = 1, zero = 0, down, up;
  CHECK_EQ(fegetround(), FE_TONEAREST);
  fesetround(FE_DOWNWARD);
  down = one / 3;
  fesetround(FE_UPWARD);
  up = one / 3;
  fesetround(FE_TONEAREST);
  CHECK(nextafter(down, 1) == up);
  feclearexcept(FE_ALL_EXCEPT);
  up = one / zero;
  CHECK_EQ(fetestexcept(FE_ALL_EXCEPT), FE_DIVBYZERO);
}

CASE(atomics) {
  static _Atomic long word = 5;
  static _Atomic int half = -1;
  long expected = 4;
  CHECK(!atomic_compare_exchange_strong(&word, &expected, 9));
  CHECK(atomic_compare_exchange_strong(&word, &expected, 9));
  CHECK_EQ(atomic_fetch_xor(&word, 3), 9);
  CHECK_EQ(atomic_exchange(&word, 0), 10);
  CHECK_EQ(atomic_fetch_add(&half, 2), -1);
  CHECK_EQ(half, 1);
}

// The C library picks these routines by what the CPU promises, and they read in wide steps.
CASE(string_routines_at_the_edge_of_a_page) {
  char* pages = mmap(NULL, 12288, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_OK(mprotect(pages + 8192, 4096, PROT_NONE));
  for (size_t size = 1; size < 4096; size += 1 + size / 8) {
    char* text = pages + 8192 - size;
    memset(text, 'x', size);
    text[size - 1] = 0;
    CHECK_EQ(strlen(text), size - 1);
    CHECK_EQ(strchr(text, 'y'), NULL);
    CHECK_EQ(memchr(text, 0, size), text + size - 1);
    CHECK_EQ(strcmp(memmove(pages + 3, text, size), text), 0);
    memset(text, 0, size);
    for (size_t i = 0; i < size; i++) CHECK_EQ(((volatile char*)text)[i], 0);
  }
}

CASE(unaligned_access_across_pages) {
  char* pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* volatile straddling = pages + 4093;
  *(volatile uint64_t*)straddling = 0x0807060504030201;
  CHECK_EQ(pages[4096], 4);
  CHECK_EQ(*(volatile uint64_t*)straddling, 0x0807060504030201);
}

static jmp_buf escape;

__attribute__((noinline)) static void descend(int depth) {
  volatile char frame[100] = {0};
  if (depth == 0) longjmp(escape, 7);
  if (depth > 0) descend(depth - 1 + frame[0]);
  frame[1]++;
}

CASE(long_jump) {
  switch (setjmp(escape)) {
    case 0: descend(100); break;
    case 7: return;
  }
  CHECK(!"setjmp gave 7");
}

CASE(data_in_text_and_odd_control_flow) { CHECK_EQ(run_odd_code(), 42); }

CASE(promised_features_run) { check_promised_features(); }

CASE(cycle_counter_advances) {
  const uint64_t before = cycle_counter();
  usleep(1000);
  CHECK(cycle_counter() > before);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
