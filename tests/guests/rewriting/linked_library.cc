// The library of linked.cc.
#include <cstdlib>

#include "linked.h"

int destroyed, constructed;
thread_local int shared_per_thread = 5;

Counted::~Counted() { destroyed++; }

namespace {

thread_local int own_per_thread = 70;

[[gnu::constructor]] void construct() { constructed = call_back(doubled, 20); }

}  // namespace

extern "C" {

int doubled(int value) { return 2 * value; }

#ifdef NO_IFUNC
int chosen(int value) { return doubled(value); }
#else
static int twice(int value) { return 2 * value; }
// The loader calls this, and so a protected function, before any constructor.
[[gnu::noinline]] static Function look_up() {
  const volatile Function function = twice;
  return function(1) == 2 ? function : nullptr;
}
Function choose() { return look_up(); }
int chosen(int value) __attribute__((ifunc("choose")));
#endif

Function address_of_doubled() { return doubled; }
Function address_of_abs() { return abs; }
int next_per_thread() { return ++own_per_thread + ++shared_per_thread; }

int call_back(Function function, int value) {
  const Counted counted;
  return function(value) + 1;
}

int pass_on(Function function, int value) { return function(value + 1); }

double many_arguments(double first, int second, double third, long fourth, double fifth) {
  return first + (second * third) + (static_cast<double>(fourth) * fifth);
}

void throw_failure() { throw Failure("from the library"); }
}
