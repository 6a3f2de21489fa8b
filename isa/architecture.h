// What a rewriter may know about an ISA. Each ISA's folder fills in one Architecture.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "isa/assembler.h"
#include "isa/instruction.h"

namespace rewritelab::isa {

// Turns links into bytes, and moves instructions.
class Encoder {
 public:
  using Buffer = std::array<uint8_t, 24>;

  virtual ~Encoder() = default;

  // The shortest form of `link` with at least `at_least` bytes that gets from `from` to `to`.
  // Returns its size, or 0 if no form reaches.
  virtual size_t encode(const Link& link, uint64_t from, uint64_t to, size_t at_least,
                        Buffer& out) const = 0;
  // Where, in a far link of this size, guest.h's `move_link` is to be applied.
  virtual size_t fixup_offset(const Link& link, size_t size) const = 0;
  virtual void fill_with_no_ops(std::span<uint8_t> bytes) const = 0;

  virtual bool can_relocate(const Instruction&) const { return true; }
  // Emits code with the effect that `instruction` has at its own address. A direct transfer goes to
  // `target`, and a call leaves its original return address.
  virtual void relocate(const Instruction& instruction, Target target, Assembler& out) const = 0;

  // What must stand where a marker stood, so that indirect branches may still land there.
  virtual Bytes replacement_marker(const Instruction& marker) const {
    return {marker.bytes, marker.bytes + marker.size};
  }
  // Lets any indirect branch land here, where markers are enforced.
  virtual void accept_indirect_branches(Assembler&) const {}
  // A far jump that had no scratch register lands this many bytes early, on the pad that undoes its
  // spill.
  virtual void spill_pad(Assembler&) const {}
};

// 4 GiB of memory that the low half of the stack pointer indexes.
struct Mirror {
  uint64_t pointer = 0;  // the runtime's word that holds its base; 0 if it is at the hidden address
  bool zeroing = false;  // this exit clears its entry
};

// The cache lies below the hidden address, and holds each target at its low 16 bits plus a salt.
constexpr int32_t kTargetCacheDistance = 12 << 20;
struct TargetCheck {
  uint32_t salt;  // less than a million
  uint32_t tag;   // the runtime's function finds it, after the target, in `extra`
  uint64_t thunk, function;
};

// The code that passes insert. It preserves the red zone, the flags and every register, except for
// the temporaries that it is told are `free`.
class Hooks {
 public:
  virtual ~Hooks() = default;

  // Calls a C function of the guest runtime with the `saved_registers` of guest.h, which it may
  // change. `thunk` is the runtime's `call_with_saved_registers`.
  virtual void call_runtime(uint64_t thunk, uint64_t function, Assembler& out) const = 0;
  // For use directly before a system call.
  virtual void jump_unless_syscall(int number, Label other, Assembler& out) const = 0;

  // These three need the stack pointer that the function was entered with.
  virtual void copy_return_address(const Mirror& mirror, Temporaries free,
                                   Assembler& out) const = 0;
  // Calls `on_mismatch`, which must not return, if `exit` is about to use another return address.
  virtual void compare_return_address(const Instruction& exit, const Mirror& mirror,
                                      uint64_t on_mismatch, Temporaries free,
                                      Assembler& out) const = 0;
  // Makes `exit` use the copy, whatever has become of the return address.
  virtual void restore_return_address(const Instruction& exit, const Mirror& mirror,
                                      Temporaries free, Assembler& out) const = 0;

  // Goes on if the cache holds the target of this indirect branch or return; else asks the runtime.
  virtual void check_target(const Instruction& branch, const TargetCheck& check, Temporaries free,
                            Assembler& out) const = 0;
};

struct Architecture {
  std::string_view name;
  uint16_t elf_machine;
  uint64_t largest_page_size;
  uint64_t reach;  // of the longest jump

  Register stack_pointer;
  Register frame_pointer;
  Register link_register;  // kNoRegister where calls push their return address
  Register syscall_number;
  // Those that a far jump may go through, if they are dead. Empty where jumps need none.
  RegisterSet scratch_registers;
  Register call_scratch;  // one of them that the ABI lets a linker use between functions

  uint8_t alignment;
  // Whether a jump to moved code fits into the room of any one instruction.
  bool jump_fits_anywhere;
  // Whether calls run at their original address where they can. `relocate` stands in for the rest.
  bool calls_stay;
  // Whether Linux can make indirect branches fault unless they land on a marker.
  bool markers_enforced;
  uint8_t trap_byte;

  struct {
    int rt_sigaction, rt_sigprocmask, rt_sigreturn, exit, exit_group, munmap, clone, clone3;
  } syscalls;
  struct {
    uint32_t relative, irelative, jump_slot, absolute;
  } relocations;

  // Never fails: bytes that are no instruction come back as kInvalid, `alignment` bytes long.
  Instruction (*decode)(ByteView bytes, uint64_t address);
  // Whether an instruction reads the time-stamp counter or its like.
  bool (*reads_counter)(ByteView instruction);
  const Encoder& encoder;
  const Hooks& hooks;
};

// Throws BadInput for an ISA that the lab does not know.
const Architecture& architecture_of(uint16_t elf_machine);

}  // namespace rewritelab::isa
