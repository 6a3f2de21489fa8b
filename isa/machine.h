// All that the emulator needs to know about an ISA: how Linux looks on it, and how to drive
// Unicorn's CPU for it. Each isa/<isa>/machine.cc fills in one Machine.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>

#include "isa/bytes.h"

namespace rewritelab::isa {

class Processor;
class Surroundings;

struct CallNumber {
  uint16_t number;
  const char* name;
};

// The O_* flags whose values differ between ISAs.
struct OpenFlags {
  uint32_t directory;
  uint32_t no_follow;
  uint32_t direct;
  uint32_t large_file;
};

// Where struct stat differs. Everywhere st_dev is at 0, st_ino at 8, st_size at 48, st_blksize at
// 56 (four bytes suffice), st_blocks at 64, and the three timespecs follow from 72.
struct StatLayout {
  uint8_t size;
  uint8_t mode;   // offsets of four-byte fields
  uint8_t links;  // (where it has eight, the high ones are zero)
  uint8_t user;
  uint8_t group;
  uint8_t special_device;  // eight bytes
};

struct Machine {
  const char* name;  // also uname's
  uint16_t elf_machine;
  std::span<const CallNumber> calls;
  OpenFlags open_flags;
  StatLayout stat;
  uint8_t epoll_event_size;  // its data is the last eight bytes
  const char* cpu_info;      // one processor's lines of /proc/cpuinfo

  uint64_t address_limit;  // the end of user space
  uint64_t program_base;   // where a PIE goes when ASLR is off
  uint64_t hardware_capabilities;
  uint64_t hardware_capabilities2;
  const char* platform;  // null for no AT_PLATFORM
  bool clone_takes_tls_last;
  bool action_has_restorer;
  uint32_t smallest_signal_stack;
  uint32_t signal_frame_size;  // AT_MINSIGSTKSZ
  ByteView vdso;
  // Its symbol for the way out of a signal handler; null where the program must bring its own.
  const char* signal_return_symbol;
  // A system call that only this ISA has, which its Processor serves; null for none.
  const char* own_call;
  std::unique_ptr<Processor> (*make_processor)(Surroundings&);
};

std::span<const Machine* const> machines();
// Null for an ISA that we do not have.
const Machine* find_machine(uint16_t elf_machine);

}  // namespace rewritelab::isa
