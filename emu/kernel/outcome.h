// What a run has to report, apart from its files and its profile.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "emu/cpu/profile.h"
#include "isa/bytes.h"

namespace rewritelab::emu {

struct Death {
  int signal;
  std::string why;
  uint64_t address;  // of the instruction
  std::string module;
  uint64_t offset;
  Bytes code;
  Surroundings surroundings;
};

// Calls that the tally does not tell apart. emu/record.py describes the fields.
struct Tallied {
  Origin site, sender;
  std::string name, memory, program, program_name;
  auto operator<=>(const Tallied&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Outcome {
  std::optional<int> wait_status;  // of the first process
  std::string limit;
  std::optional<Death> death;  // of the first process
  std::set<std::string> unsupported;
  // Programs that could not be executed, by file name: a search of PATH fails many times before it
  // succeeds, and then the entry goes.
  struct Unrunnable {
    std::string path;
    std::string reason;
  };
  std::map<std::string, Unrunnable> unrunnable;

  std::string calls;  // calls/recorder.h gives the format
  bool calls_left_out = false;
  std::vector<std::string> modules;  // that `calls` refers to
  struct Count {
    size_t first;  // how many entries there were before it
    uint64_t calls = 0;
  };
  std::map<Tallied, Count> tally;  // of every call, if there are Options::relays
  std::vector<Origin> callers_of_call, callers_of_death;
  std::map<uint64_t, uint64_t> random_draws;  // by the size and flags of the request
};

}  // namespace rewritelab::emu
