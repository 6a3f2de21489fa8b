// Everything that the guests of one run share. Handlers reach it as `thread.kernel`.
#pragma once

#include "emu/files/file_system.h"
#include "emu/kernel/options.h"
#include "emu/kernel/process.h"
#include "isa/machine.h"

namespace rewritelab::emu {

class Cpu;
class Debugger;
class PageCache;
class Profile;
class Snapshots;
struct Outcome;

constexpr uint32_t kGuestUser = 1000;  // also the group
constexpr int kFirstProcess = 100;
constexpr int kOutsideProcess = 1;  // the first one's parent, which also takes in orphans
constexpr int kProcessorCount = 2;

class Kernel {
 public:
  Kernel(Options options, const isa::Machine& machine);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  Process& add_process();
  // A process's first thread has the process's id.
  Thread& add_thread(Process& process);
  Process* find_process(int id);
  Thread* find_thread(int id);
  // Ends the run with this line, as soon as the current system call returns.
  void limit_reached(const std::string& line);
  // Bytes that depend only on the seed, the thread, `purpose`, their number, and how often the
  // thread has asked in just this way: a request that a rewriter adds shifts only its like. With
  // Options::coarse it hardly shifts those, since many requests in a row get the same bytes.
  void random_bytes(Thread& thread, uint32_t purpose, std::span<uint8_t> bytes) const;

  const Options options;
  const isa::Machine& machine;
  Clock clock;
  Frames frames;
  FileSystem files;
  std::unique_ptr<Profile> profile;  // null unless asked for
  std::unique_ptr<Cpu> cpu;
  std::unique_ptr<Outcome> outcome;
  std::unique_ptr<Snapshots> snapshots;  // null unless asked for
  std::unique_ptr<Debugger> debugger;    // likewise
  std::map<int, std::unique_ptr<Process>> processes;
  std::vector<std::unique_ptr<Thread>> threads;  // some may have `exited`
  // Programs that ran lately. Keeping their pages keeps their translated code for the next exec.
  std::vector<std::shared_ptr<PageCache>> recent_programs;
  std::shared_ptr<PageCache> vdso;
  Thread* current = nullptr;  // whose call is being served
  int next_id = kFirstProcess;
  uint64_t futex_tickets = 0;
  bool finished = false;
  // Set by whatever gives the scheduler a reason to look before the current thread runs on.
  bool attention = false;

 private:
  FileSystemOptions file_system_options();
};

}  // namespace rewritelab::emu
