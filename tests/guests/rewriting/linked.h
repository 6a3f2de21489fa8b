// What linked_library.cc offers to linked.cc and linked_plugin.cc.
#pragma once

#include <stdexcept>

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Counted {
  ~Counted();
};

using Function = int (*)(int);

extern int destroyed, constructed;
extern thread_local int shared_per_thread;

extern "C" {
int doubled(int value);
int chosen(int value);
Function address_of_doubled();
Function address_of_abs();
int next_per_thread();
int call_back(Function function, int value);
int pass_on(Function function, int value);
double many_arguments(double first, int second, double third, long fourth, double fifth);
void throw_failure();
}
