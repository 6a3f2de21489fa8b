#include "emu/calls/table.h"

#include <unordered_map>

#include "emu/calls/process_descriptors.h"
#include "emu/calls/shared_memory_calls.h"
#include "emu/files/calls.h"

namespace rewritelab::emu {

SystemCall make_row(const char* name, Result (*handler)(Thread&),
                    std::initializer_list<Type> arguments) {
  return {name, handler, arguments};
}

const std::vector<Subject>& subjects() {
  static const std::vector<Subject> all = {
      {"Reading and writing", transfer_calls()},
      {"Descriptors", descriptor_calls()},
      {"File names", name_calls()},
      {"File status", status_calls()},
      {"Waiting for descriptors", poll_calls()},
      {"Events", event_calls()},
      {"Sockets", socket_calls()},
      {"Memory", memory_calls()},
      {"System V shared memory", shared_memory_calls()},
      {"Processes and threads", process_calls()},
      {"Process descriptors", process_descriptor_calls()},
      {"Futexes", futex_calls()},
      {"Signals", signal_calls()},
      {"Time", time_calls()},
      {"Identity", identity_calls()},
      {"The system", system_calls()},
  };
  return all;
}

std::vector<const SystemCall*> calls_by_number(const isa::Machine& machine) {
  std::unordered_map<std::string_view, const SystemCall*> by_name;
  for (const Subject& subject : subjects()) {
    for (const SystemCall& call : subject.rows) by_name[call.name] = &call;
  }
  std::vector<const SystemCall*> calls;
  for (const auto& [number, name] : machine.calls) {
    if (calls.size() <= number) calls.resize(number + 1);
    calls[number] = by_name[name];
  }
  return calls;
}

std::string call_name(const isa::Machine& machine, uint64_t number) {
  for (const isa::CallNumber& call : machine.calls) {
    if (call.number == number) return call.name;
  }
  return "syscall_" + std::to_string(number);
}

}  // namespace rewritelab::emu
