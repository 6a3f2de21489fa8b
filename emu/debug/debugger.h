// Lets gdb stop and resume the first process. Nothing in the guest changes for a breakpoint, so
// code that reads, copies or checks itself behaves as it does without one.
#pragma once

#include <set>

#include "emu/debug/connection.h"
#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

class Debugger {
 public:
  explicit Debugger(Kernel& kernel);

  // Each of these may stop everything until gdb resumes, and needs the CPU stopped.
  void at_start(Thread& first);
  void between_turns();
  void after_turn(Thread& thread);
  // For a fault, or a signal that is about to kill. False if gdb has taken the signal away.
  bool passes(Thread& thread, int signal);
  void at_end();

  bool is_attached() const { return attached_; }
  // Whether gdb has resumed only others.
  bool holds(const Thread& thread) const;

 private:
  struct Watch {
    uint64_t address;
    Bytes value;
  };

  bool follows(const Thread& thread) const;
  bool stops_before(uint64_t address);
  std::string find_reason(Thread& thread, uint64_t address);
  // Gives the signal with which gdb resumes the thread.
  int halt(Thread& thread, int signal, const std::string& reason);
  int serve(Thread& stopped);
  // Gives nothing if the packet resumes the process or lets go of it.
  std::optional<std::string> answer(Thread& stopped, std::string_view packet);
  std::string change_point(AddressSpace& memory, std::string_view packet);
  void plan(const Thread& stopped, std::string_view actions);
  Thread* find_thread(std::string_view& text);
  void let_go();

  Kernel& kernel_;
  Connection connection_;
  bool attached_ = true;
  uint64_t memory_identity_ = 0;
  std::multiset<uint64_t> breakpoints_;
  std::vector<Watch> watches_;

  std::string last_stop_;
  std::optional<std::string> reason_;  // why the CPU has just stopped, if it did so for us
  Thread* chosen_ = nullptr;           // whose registers gdb means
  int signal_ = 0;                     // with which the stopped thread resumes
  std::optional<std::set<int>> only_;  // the threads that may run, unless all may
  std::map<int, bool> stepping_;       // by thread: whether its one instruction has begun
};

}  // namespace rewritelab::emu
