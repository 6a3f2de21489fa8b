// What linked.cc opens at run time. It needs libraries that are loaded, and rewritten, by then.
#include <string>

#include "linked.h"

namespace {

thread_local int calls = 3;

}  // namespace

extern "C" int plugin(int value) {
  if (value < 0) throw Failure(std::to_string(value));
  return call_back(doubled, value) + calls++;
}
