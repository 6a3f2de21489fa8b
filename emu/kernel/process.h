// Processes and threads, and how a system call waits.
//
// A handler never sleeps. It returns `thread.block(…)`, and is run again from its start, with the
// same arguments, once the wait is over. What it must remember meanwhile goes in `thread.call`.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "emu/cpu/call_stack.h"
#include "emu/cpu/trail.h"
#include "emu/files/descriptor_table.h"
#include "emu/kernel/clock.h"
#include "emu/kernel/signal_state.h"
#include "emu/memory/address_space.h"

namespace rewritelab::emu {

class Kernel;
struct Process;
struct SavedRegisters;
struct SystemCall;

// What a handler gives back: a value, or minus an error number. It may also throw Errno.
using Result = int64_t;

// What becomes of a waiting call when a signal handler runs.
enum class OnSignal : uint8_t {
  restart,       // EINTR, or starts afresh if the handler has SA_RESTART: read, accept, wait4
  interrupt,     // always EINTR: poll, select, epoll_wait, nanosleep
  carry_on,      // always starts afresh: a priority-inheritance lock
  keep_waiting,  // only SIGKILL ends it: vfork
};

struct Wait {
  const char* what = "";  // completes "waits for …" in the deadlock report
  // Asked whenever the scheduler looks for a thread to run. It must neither throw nor touch guest
  // memory. Waking too early is harmless. Null: only the deadline or a signal ends the wait.
  std::function<bool()> ready;
  OnSignal on_signal = OnSignal::restart;
};

// The system call that a thread is in. It is cleared before each new call, and kept across waits.
struct Call {
  const SystemCall* row = nullptr;
  uint64_t number = 0;
  std::array<uint64_t, 6> arguments{};
  bool resumed = false;  // the handler has run, and blocked, before
  // A handler is about to run. The call gets this last turn to finish or to store the time left;
  // if it blocks again it is interrupted.
  bool interrupted = false;
  int cut_short_by = 0;  // the signal whose handler ended it
  // Made by code in Options::apart. That has its own random bytes, timer ids and room in the
  // record, and its timers leave the clock alone.
  bool apart = false;
  Deadline deadline;
  // Bytes moved so far. If not zero, an interrupted call returns this instead of EINTR.
  uint64_t progress = 0;
  std::shared_ptr<void> kept;       // anything else
  bool replaced_registers = false;  // so there is no result to hand over
};

struct FutexKey {
  const void* owner = nullptr;  // an address space, or the pages of a shared mapping
  uint64_t offset = 0;
  bool operator==(const FutexKey&) const = default;
};

struct Thread {
  Thread(Kernel& kernel, Process& process, int id);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();

  AddressSpace& memory() const;
  DescriptorTable& descriptors() const { return *descriptor_table; }

  // `return thread.block({"data in a pipe", [file] { … }});` Also ends at `call.deadline`.
  Result block(Wait wait);
  // Sets `call.deadline` on the handler's first run only.
  void set_timeout(int64_t nanoseconds);
  bool timed_out();
  // Replaces the signal mask until this call ends, as ppoll, pselect6 and epoll_pwait do.
  void mask_during_call(SignalSet mask);
  // Sends this thread a signal from its own process, such as SIGPIPE.
  void raise(int signal);

  Kernel& kernel;
  Process& process;
  int id;
  std::string name;  // /proc/self/comm
  std::shared_ptr<DescriptorTable> descriptor_table;
  std::shared_ptr<Workplace> workplace;
  Call call;
  // Unlike the id, it does not depend on scheduling: "1.2" is the first thread's second child.
  std::string lineage = "1";
  uint64_t children = 0;
  CallStack call_stack;  // empty unless Options::callers_of is set
  Trail trail;           // empty unless there are Options::relays

  // The rest belongs to emu/kernel/ and emu/calls/.
  std::optional<Wait> wait;
  bool exited = false;
  std::shared_ptr<SavedRegisters> registers;  // stale while the CPU holds this thread

  SignalSet blocked = 0;
  std::optional<SignalSet> mask_to_restore;
  SignalSet awaited = 0;  // by sigtimedwait
  PendingSignals pending;
  SignalStack signal_stack;

  struct FutexWait {
    FutexKey key;
    uint32_t bits = 0;  // zero once it is woken
    uint64_t ticket = 0;
  } futex;
  Pointer<uint32_t> clear_on_exit;
  uint64_t robust_list = 0;
  uint64_t restartable_sequences = 0;  // its struct rseq
  // How often it has asked for random bytes, by the size and flags of the request.
  std::map<uint64_t, uint64_t> random_requests;
};

struct ResourceLimit {
  uint64_t soft = ~uint64_t{0};
  uint64_t hard = ~uint64_t{0};
};

struct Timer {
  static constexpr int kFirstApart = 1 << 30;  // the id

  Deadline deadline;
  int64_t interval = 0;
  int clock = 0;
  int signal = 0;  // zero for none
  int thread = 0;  // zero for the process
  uint64_t value = 0;
  int overruns = 0;
};

struct Process {
  int id = 0;
  int parent = 0;
  int group = 0;
  int session = 0;
  std::vector<Thread*> threads;          // the living ones; none in a zombie
  std::shared_ptr<AddressSpace> memory;  // null in a zombie
  FilePointer program;                   // /proc/self/exe
  std::array<ResourceLimit, 16> limits;  // by RLIMIT_*

  // The rest belongs to emu/kernel/ and emu/calls/.
  std::shared_ptr<std::array<SignalAction, kSignalCount + 1>> actions;
  PendingSignals pending;
  std::map<int, Timer> timers;  // setitimer's three have negative keys
  int next_timer = 0;
  int exit_signal = SIGCHLD;
  int parent_death_signal = 0;
  bool zombie = false;
  bool stopped = false;
  bool has_executed = false;
  bool holds_vfork_parent = false;
  bool adopts_orphans = false;
  std::optional<int> news;     // the wait status that its parent has yet to collect
  int64_t processor_time = 0;  // moves only when it is read, like the clock
  int64_t children_time = 0;
  int niceness = 0;
  uint64_t processors = ~uint64_t{0};
  uint32_t personality = 0;
  std::map<int, uint64_t> settings;  // of prctl, which only reads them back
};

inline AddressSpace& Thread::memory() const { return *process.memory; }

}  // namespace rewritelab::emu
