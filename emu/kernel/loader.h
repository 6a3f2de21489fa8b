// Starts a program in a process, laid out as Linux does it with ASLR off.
#pragma once

#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

// An execve that failed for a reason that the user should hear.
struct Unrunnable : Errno {
  std::string reason;
};

[[noreturn]] inline void refuse_program(int number, std::string reason) {
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): it is caught as an Errno
  throw Unrunnable{Errno{number}, std::move(reason)};
}

// Replaces the thread's program, and leaves the thread on the CPU. Throws Errno or Unrunnable, and
// then has changed nothing.
void execute(Thread& thread, const std::string& path, std::vector<std::string> arguments,
             const std::vector<std::string>& environment);

}  // namespace rewritelab::emu
