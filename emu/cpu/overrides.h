// What the CPU needs from inside Unicorn. See overrides.cc.
#pragma once

#include <cstdint>

#include "emu/cpu/jump_cache.h"
#include "isa/machine.h"

namespace rewritelab::emu {

class Cpu;

// QEMU's functions for one ISA. `core` is its CPUState, and `caller` a return address in
// translated code, from which it recovers the guest's PC.
struct Internals {
  explicit Internals(const isa::Machine& machine);

  bool (*fill_tlb)(void* core, uint64_t address, int size, int access, int mode, bool probe,
                   uintptr_t caller);
  void (*set_page)(void* core, uint64_t address, uint64_t physical, int protection, int mode,
                   uint64_t size);
  void (*flush_page)(void* core, uint64_t address);
  void (*flush_tlb)(void* core);
  void (*invalidate_code)(void* engine, uint64_t physical_start, uint64_t physical_end);
  void* (*translate)(void* core, uint64_t address, uint64_t base, uint32_t flags, int options);
  void* (*find_code)(void* state);
  void (*check_store)(void* engine, void* pages, uint64_t start, int size, uintptr_t caller);
  // Jumps back into Unicorn's main loop, past our frames: they must hold nothing to destroy.
  void (*leave_block)(void* core, uintptr_t caller);
};

// The overrides are free functions, so the one CPU of this process is a global.
struct Overrides {
  static inline Cpu* cpu = nullptr;
  static inline int64_t blocks_left = 0;
  static inline size_t program_counter_offset = 0;
  static inline JumpCache jumps;
};

}  // namespace rewritelab::emu
