#include "emu/debug/debugger.h"

#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "emu/cpu/cpu.h"
#include "emu/debug/queries.h"
#include "emu/kernel/host_signals.h"
#include "emu/kernel/outcome.h"
#include "emu/kernel/signals.h"

namespace rewritelab::emu {
namespace {

constexpr size_t kMostWatched = 4096;

std::string two_digits(int number) {
  const auto byte = static_cast<uint8_t>(number);
  return to_hex({&byte, 1});
}

Bytes peek(AddressSpace& memory, uint64_t address, size_t size) {
  Bytes bytes(size);
  memory.peek(Buffer{address}, bytes);
  return bytes;
}

std::string program_of(const AddressSpace& memory) {
  const Bytes& vector = memory.layout.auxiliary_vector;
  for (size_t at = 0; at + 16 <= vector.size(); at += 16) {
    constexpr uint64_t kEntry = 9;
    if (load<uint64_t>(&vector[at]) == kEntry)
      return origin_of(memory, load<uint64_t>(&vector[at + 8])).module;
  }
  return "";
}

void send_signal(Thread& thread, int number) {
  if (number != 0) signal_thread(thread, {.number = number, .code = SI_KERNEL});
}

}  // namespace

Debugger::Debugger(Kernel& kernel)
    : kernel_(kernel), connection_(kernel.options.debugging.listener) {
  kernel.cpu->stop_before([this](uint64_t address) { return stops_before(address); });
}

bool Debugger::follows(const Thread& thread) const {
  return attached_ && thread.process.id == kFirstProcess;
}

bool Debugger::holds(const Thread& thread) const {
  return follows(thread) && only_ && !only_->contains(thread.id);
}

void Debugger::at_start(Thread& first) {
  memory_identity_ = first.memory().identity();
  last_stop_ = "T05thread:" + to_hex(first.id) + ";";
  send_signal(first, serve(first));
}

void Debugger::between_turns() {
  if (!attached_) return;
  const Process* process = kernel_.find_process(kFirstProcess);
  if (process == nullptr || process->threads.empty()) return at_end();
  if (std::ranges::all_of(process->threads, [&](const Thread* each) { return holds(*each); }))
    only_.reset();  // the one that ran has ended
  Thread& oldest = *process->threads.front();
  if (connection_.was_interrupted()) send_signal(oldest, halt(oldest, SIGINT, ""));
}

void Debugger::after_turn(Thread& thread) {
  if (const auto reason = std::exchange(reason_, std::nullopt))
    send_signal(thread, halt(thread, SIGTRAP, *reason));
}

bool Debugger::passes(Thread& thread, int signal) {
  if (!follows(thread) || signal == SIGKILL) return true;
  const int resumed_with = halt(thread, signal, "");
  if (resumed_with == signal || !attached_) return true;
  send_signal(thread, resumed_with);
  return false;
}

void Debugger::at_end() {
  if (!attached_) return;
  const int status = kernel_.outcome->wait_status.value_or(SIGKILL);
  connection_.send(WIFEXITED(status) ? "W" + two_digits(WEXITSTATUS(status))
                                     : "X" + two_digits(to_gdb_signal(WTERMSIG(status))));
  let_go();
}

void Debugger::let_go() {
  attached_ = false;
  connection_.close();
}

bool Debugger::stops_before(uint64_t address) {
  Thread& thread = *kernel_.current;
  if (!follows(thread)) return false;
  const auto step = stepping_.find(thread.id);
  const bool has_stepped = step != stepping_.end() && std::exchange(step->second, true);
  std::string reason = find_reason(thread, address);
  if (has_stepped || !reason.empty()) reason_ = std::move(reason);
  return reason_.has_value();
}

std::string Debugger::find_reason(Thread& thread, uint64_t address) {
  AddressSpace& memory = thread.memory();
  if (std::exchange(memory_identity_, memory.identity()) != memory.identity()) {
    breakpoints_.clear();
    watches_.clear();
    const std::string path = program_of(memory);
    return "exec:" + to_hex({reinterpret_cast<const uint8_t*>(path.data()), path.size()}) + ";";
  }
  for (Watch& watch : watches_) {
    const Bytes now = peek(memory, watch.address, watch.value.size());
    if (std::exchange(watch.value, now) != now) return "watch:" + to_hex(watch.address) + ";";
  }
  return breakpoints_.contains(address) ? "swbreak:;" : "";
}

int Debugger::halt(Thread& thread, int signal, const std::string& reason) {
  last_stop_ = "T" + two_digits(to_gdb_signal(signal)) + reason;
  last_stop_ += "thread:" + to_hex(thread.id) + ";";
  connection_.send(last_stop_);
  return serve(thread);
}

int Debugger::serve(Thread& stopped) {
  chosen_ = &stopped;
  signal_ = 0;
  stepping_.clear();
  only_.reset();
  for (;;) {
    // Whoever loses gdb wants no program left over. A signal from the host is the guest's to take.
    const std::string packet = connection_.receive().value_or(host_asks_to_end() ? "D" : "k");
    try {
      const std::optional<std::string> reply = answer(stopped, packet);
      if (!reply) break;
      connection_.send(*reply);
    } catch (const std::invalid_argument&) {
      connection_.send("E16");
    }
  }
  kernel_.cpu->load(stopped.registers, stopped.memory());
  return signal_;
}

std::optional<std::string> Debugger::answer(Thread& stopped, std::string_view packet) {
  const char kind = packet.empty() ? '\0' : packet.front();
  std::string_view rest = packet.substr(std::min<size_t>(1, packet.size()));
  if (packet.starts_with("qSupported")) {
    return "PacketSize=" + to_hex(Connection::kLargestPacket) +
           ";QStartNoAckMode+;qXfer:features:read+;qXfer:auxv:read+;swbreak+;hwbreak+;"
           "exec-events+;vContSupported+";
  }
  if (packet == "QStartNoAckMode") {
    connection_.acknowledges = false;
    return "OK";
  }
  if (packet == "?") return last_stop_;
  if (packet == "vCont?") return "vCont;c;C;s;S";
  if (kind == 'Z' || kind == 'z') return change_point(stopped.memory(), packet);
  if (kind == 'T') return find_thread(rest) != nullptr ? "OK" : "E03";
  if (kind == 'H') {
    const bool for_registers = rest.starts_with('g');
    rest.remove_prefix(std::min<size_t>(1, rest.size()));
    Thread* thread = find_thread(rest);
    if (for_registers) chosen_ = thread != nullptr ? thread : &stopped;
    return "OK";
  }
  if (packet.starts_with("vCont;")) {
    plan(stopped, packet.substr(packet.find(';') + 1));
  } else if (packet == "c" || packet == "s" || kind == 'C' || kind == 'S') {
    plan(stopped, packet);
  } else if (kind == 'D' || kind == 'k' || packet.starts_with("vKill")) {
    if (kind != 'D') send_signal(stopped, SIGKILL);
    if (kind != 'k') connection_.send("OK");
    let_go();
  } else {
    return answer_query(*chosen_, packet);
  }
  return std::nullopt;
}

std::string Debugger::change_point(AddressSpace& memory, std::string_view packet) {
  enum : uint8_t { kSoftware, kHardware, kWrite };
  const bool adds = packet.front() == 'Z';
  packet.remove_prefix(1);
  const uint64_t type = take_number(packet);
  const uint64_t address = take_number(packet);
  const uint64_t size = take_number(packet);
  if (type > kWrite) return "";
  if (type == kWrite && adds) {
    if (size > kMostWatched) return "E16";
    watches_.push_back({address, peek(memory, address, size)});
  } else if (type == kWrite) {
    const auto found = std::ranges::find_if(watches_, [&](const Watch& watch) {
      return watch.address == address && watch.value.size() == size;
    });
    if (found != watches_.end()) watches_.erase(found);
  } else if (adds) {
    breakpoints_.insert(address);
  } else if (const auto found = breakpoints_.find(address); found != breakpoints_.end()) {
    breakpoints_.erase(found);
  }
  return "OK";
}

// Null for "any", "all", and a thread that is not the first process's.
Thread* Debugger::find_thread(std::string_view& text) {
  if (text.starts_with('-')) return nullptr;
  Thread* thread = kernel_.find_thread(static_cast<int>(take_number(text)));
  return thread != nullptr && follows(*thread) ? thread : nullptr;
}

// For each thread, the first action that names it counts.
void Debugger::plan(const Thread& stopped, std::string_view actions) {
  std::set<int> resumed;
  bool all_run = false;
  while (!actions.empty() && !all_run) {
    std::string_view action = actions.substr(0, actions.find(';'));
    actions.remove_prefix(std::min(action.size() + 1, actions.size()));
    if (action.empty()) throw std::invalid_argument("no action");
    const char kind = action.front();
    action.remove_prefix(kind == 'C' || kind == 'S' ? 1 : std::min<size_t>(2, action.size()));
    const int signal = kind == 'C' || kind == 'S' ? from_gdb_signal(take_number(action)) : 0;
    all_run = action.empty() || action.starts_with('-');
    const Thread* thread = all_run ? &stopped : find_thread(action);
    if (thread == nullptr || !resumed.insert(thread->id).second) continue;
    if (kind == 's' || kind == 'S') stepping_[thread->id] = false;
    if (thread == &stopped) {
      signal_ = signal;
    } else {
      send_signal(*kernel_.find_thread(thread->id), signal);
    }
  }
  if (!all_run) only_ = resumed;
}

}  // namespace rewritelab::emu
