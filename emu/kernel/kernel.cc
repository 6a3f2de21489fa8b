#include "emu/kernel/kernel.h"

#include "emu/calls/snapshots.h"
#include "emu/cpu/cpu.h"
#include "emu/debug/debugger.h"
#include "emu/files/calls.h"
#include "emu/kernel/outcome.h"
#include "emu/kernel/random.h"
#include "emu/kernel/signals.h"
#include "emu/memory/page_cache.h"

namespace rewritelab::emu {

Kernel::Kernel(Options options, const isa::Machine& machine)
    : options(std::move(options)),
      machine(machine),
      clock(this->options.real_clock, this->options.coarse),
      frames(this->options.memory_limit),
      files(file_system_options()),
      profile(this->options.profile ? std::make_unique<Profile>() : nullptr),
      cpu(std::make_unique<Cpu>(machine, frames, clock, profile.get())),
      outcome(std::make_unique<Outcome>()) {
  mount_kernel_folders(*this);
  if (this->options.callers_of) cpu->follow_calls();
  if (!this->options.relays.empty()) cpu->follow_trails(this->options.relays);
  if (this->options.snapshots) snapshots = std::make_unique<Snapshots>();
  if (this->options.debugging.listener >= 0) debugger = std::make_unique<Debugger>(*this);
}

Kernel::~Kernel() = default;

FileSystemOptions Kernel::file_system_options() {
  constexpr uint32_t kRandomDevice = 0x100;
  FileSystemOptions result;
  result.program = options.program;
  result.known_as = options.known_as;
  result.sysroot = options.sysroot;
  result.directory = options.directory;
  result.readable = options.readable;
  result.writable = options.writable;
  result.overlay_limit = options.output_limit;
  result.user = result.group = kGuestUser;
  result.now = [this] { return clock.realtime(); };
  result.random = [this](std::span<uint8_t> bytes) {
    random_bytes(*current, kRandomDevice, bytes);
  };
  result.limit_reached = [this](const std::string& line) { limit_reached(line); };
  return result;
}

Process& Kernel::add_process() {
  const int id = next_id++;
  Process& process = *(processes[id] = std::make_unique<Process>());
  process.id = id;
  return process;
}

Thread& Kernel::add_thread(Process& process) {
  const int id = process.threads.empty() ? process.id : next_id++;
  Thread& thread = *threads.emplace_back(std::make_unique<Thread>(*this, process, id));
  process.threads.push_back(&thread);
  return thread;
}

Process* Kernel::find_process(int id) {
  const auto found = processes.find(id);
  return found == processes.end() || found->second->parent == 0 ? nullptr : found->second.get();
}

Thread* Kernel::find_thread(int id) {
  for (const auto& thread : threads) {
    if (thread->id == id && !thread->exited) return thread.get();
  }
  return nullptr;
}

void Kernel::limit_reached(const std::string& line) {
  if (!finished) outcome->limit = line;
  finished = attention = true;
}

void Kernel::random_bytes(Thread& thread, uint32_t purpose, std::span<uint8_t> bytes) const {
  const uint64_t request = uint64_t{purpose} << 32 | static_cast<uint32_t>(bytes.size());
  constexpr size_t kMostCounted = 1000;
  if (outcome->random_draws.size() < kMostCounted || outcome->random_draws.contains(request))
    ++outcome->random_draws[request];
  const uint64_t who =
      thread.lineage == "1" ? kFirstProcess : std::hash<std::string>{}(thread.lineage);
  const uint64_t turn = thread.random_requests[request]++ / (options.coarse ? kCoarseDraws : 1);
  Random random = Random(options.seed).branch(who).branch(request).branch(turn);
  for (size_t done = 0; done < bytes.size(); done += sizeof(uint64_t)) {
    const uint64_t value = random.next();
    std::memcpy(&bytes[done], &value, std::min(sizeof value, bytes.size() - done));
  }
}

Thread::Thread(Kernel& kernel, Process& process, int id)
    : kernel(kernel), process(process), id(id) {}

Thread::~Thread() = default;

Result Thread::block(Wait new_wait) {
  wait = std::move(new_wait);
  return 0;
}

void Thread::set_timeout(int64_t nanoseconds) {
  if (!call.resumed) call.deadline = kernel.clock.after(nanoseconds);
}

bool Thread::timed_out() { return kernel.clock.passed(call.deadline); }

void Thread::mask_during_call(SignalSet mask) {
  if (!mask_to_restore) mask_to_restore = blocked;
  blocked = mask & ~kUnblockable;
}

void Thread::raise(int signal) { signal_thread(*this, sent_by(process, signal, SI_USER)); }

}  // namespace rewritelab::emu
