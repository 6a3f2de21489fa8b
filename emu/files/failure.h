// How the file layer fails: it throws the error number that the system call will return.
#pragma once

#include <cerrno>

namespace rewritelab::emu {

struct Errno {
  int number;
};

// It is a call's result, which no handler of real exceptions should catch.
// NOLINTNEXTLINE(bugprone-std-exception-baseclass)
[[noreturn]] inline void fail(int number) { throw Errno{number}; }

inline void require(bool condition, int number) {
  if (!condition) fail(number);
}

}  // namespace rewritelab::emu
