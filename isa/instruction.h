// One decoded instruction, in terms that are the same on every ISA.
//
// This is no full semantics. It is exact about size, control flow and anything that depends on the
// instruction's own address, and it spells out the few operations from which code builds addresses
// and stack frames. Everything else is kOther.
#pragma once

#include <cstdint>

#include "isa/bytes.h"

namespace rewritelab::isa {

// A general register, by its number in the ISA's encodings.
using Register = uint8_t;
constexpr Register kNoRegister = 0xff;

using RegisterSet = uint32_t;
constexpr RegisterSet set_of(Register number) { return number < 32 ? 1U << number : 0; }

// Up to three registers or groups of flags, one to a bit, that each ISA chooses for inserted code.
// Calling conventions leave them free, so they are nearly always dead where a function starts or
// ends.
using Temporaries = uint8_t;
constexpr Temporaries kAllTemporaries = 7;

enum class Flow : uint8_t {
  kNext,
  kBranch,  // conditional
  kJump,
  kCall,
  kIndirectJump,
  kIndirectCall,
  kReturn,
  kSyscall,
  kTrap,  // goes on only if a signal handler says so
  kInvalid,
};

constexpr bool is_call(Flow flow) { return flow == Flow::kCall || flow == Flow::kIndirectCall; }
constexpr bool has_target(Flow flow) {
  return flow == Flow::kBranch || flow == Flow::kJump || flow == Flow::kCall;
}

enum class Operation : uint8_t {
  kOther,
  kConstant,      // destination = immediate
  kHighPart,      // the same, where a later instruction adds the low bits of an address
  kAddImmediate,  // destination = source + immediate; also a move
  kAdd,           // destination = source + second, perhaps scaled or read from memory
  kSubtract,      // destination = source - second
  kRoundDown,     // destination = source & mask
  kLoad,          // all that it writes comes from memory
};

struct Instruction {
  uint64_t address = 0;
  const uint8_t* bytes = nullptr;
  uint8_t size = 0;
  Flow flow = Flow::kNext;
  Operation operation = Operation::kOther;
  Register destination = kNoRegister;  // for a call, where the return address goes
  Register source = kNoRegister;       // for an indirect jump or call, its target
  Register second = kNoRegister;
  int64_t immediate = 0;

  uint64_t target = 0;   // of a direct branch, jump or call
  uint64_t access = 0;   // a fixed address that it reads or writes
  uint64_t literal = 0;  // a number in it that may be an absolute address

  // Exact on an ISA with `scratch_registers`; elsewhere `reads` is empty and `writes` leaves out
  // implicit results, except in the stack and frame pointers.
  RegisterSet reads = 0;
  RegisterSet writes = 0;
  RegisterSet pointers = 0;  // the registers through which it reaches memory
  int32_t stack_change = 0;  // from a push, a pop or a write-back, which `writes` leaves out

  Temporaries needs = 0;     // all that it may read
  Temporaries replaces = 0;  // some of those that it sets, whatever they held

  uint8_t field_offset = 0;  // where its PC-relative field starts, if that is whole bytes
  bool pc_relative = false;
  bool stores = false;   // may write memory; needed only where return addresses start out there
  bool padding = false;  // a no-op such as assemblers align with
  bool marker = false;   // marks a legal target of indirect branches
  bool prefix = false;   // has a meaning only together with the next instruction
  bool unusual = false;  // valid, but a sign that these bytes are data

  uint64_t end() const { return address + size; }
  ByteView view() const { return {bytes, size}; }
};

}  // namespace rewritelab::isa
