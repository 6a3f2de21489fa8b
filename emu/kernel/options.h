// What one run is asked to do. emu/unicorn_engine.py writes it, field by field.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rewritelab::emu {

struct Options {
  std::string program;
  std::string known_as;
  std::vector<std::string> arguments;  // with argv[0]
  std::vector<std::string> environment;
  std::string directory;
  std::string sysroot;
  std::vector<std::string> readable;
  std::vector<std::string> writable;
  std::vector<int> descriptors;
  uint16_t elf_machine = 0;
  uint64_t seed = 1;
  bool real_clock = false;
  bool trace = false;
  bool profile = false;
  uint64_t schedule = 0;  // other values give other interleavings and another speed
  bool coarse = false;    // see Clock, and Kernel::random_bytes
  uint64_t mapping_gap = 0;
  bool record = false;
  std::vector<std::string> unrecorded;  // names of system calls
  // Code whose calls must not show to the rest: see Call::apart.
  struct Extent {
    std::string module;   // the host's path, without links
    uint64_t begin, end;  // in that file
  };
  std::vector<Extent> apart;
  std::vector<std::string> unrecorded_apart;  // more names, for that code alone
  // Code that makes calls for other code. With any, calls have senders and are all tallied.
  std::vector<Extent> relays;
  // Follow function calls, to give the callers of a death and of the recorded call of this index.
  std::optional<uint64_t> callers_of;
  bool snapshots = false;
  struct Debugging {
    struct Register {
      int name;  // Unicorn's; 0 for one that reads as zero and ignores writes
      size_t size;
    };
    int listener = -1;                // a socket on which gdb will call, if it will
    std::string description;          // its target.xml
    std::vector<Register> registers;  // in that order
  } debugging;
  uint64_t memory_limit = uint64_t{2} << 30;
  uint64_t output_limit = 256 << 20;
  uint64_t thread_limit = 1024;
  uint64_t open_file_limit = 4096;
  uint64_t mapping_limit = 65530;
};

}  // namespace rewritelab::emu
