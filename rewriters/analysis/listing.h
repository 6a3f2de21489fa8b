// Every instruction that a linear sweep finds in a file's executable bytes, code or not.
//
// A slot keeps 12 bytes and the rest is decoded again on demand, which keeps large files in memory.
#pragma once

#include <optional>

#include "isa/architecture.h"
#include "isa/elf.h"

namespace rewritelab::rewriters {

using isa::Flow;
using isa::Instruction;
using isa::Operation;
using isa::Register;

// The position of a slot in its listing.
using Index = uint32_t;
constexpr Index kNoIndex = UINT32_MAX;

struct Range {
  uint64_t begin = 0, end = 0;
  bool holds(uint64_t address) const { return address >= begin && address < end; }
};

enum Mark : uint16_t {
  kPadding = 1 << 0,
  kSuspect = 1 << 1,       // invalid, or unlike code
  kLast = 1 << 2,          // the next slot does not follow it in memory
  kFinal = 1 << 3,         // a system call that does not return
  kBranchTarget = 1 << 4,  // of a direct branch or jump
  kCalled = 1 << 5,        // directly, or from outside the file
  kAddressTaken = 1 << 6,  // some word or instruction holds its address
  kLabel = 1 << 7,         // in a jump table
  kLandingPad = 1 << 8,
  kComputed = 1 << 9,  // code near it is reached by arithmetic that no table explains
  kData = 1 << 10,     // something reads these bytes
  kReached = 1 << 11,  // taken to be code; no other slot is ever changed
  kStart = 1 << 12,    // of a function
  kDeadEnd = 1 << 13,  // a call that seems never to return; its return site is kept all the same
};

struct Slot {
  uint32_t offset;  // from the start of the image
  Index target;     // of a direct transfer; kNoIndex if no slot starts there
  uint8_t size : 4;
  Flow flow : 4;
  // These spare most slots a second decoding.
  uint32_t pc_relative : 1, stores : 1;
  uint32_t changes_frame : 1;  // the stack pointer, the frame pointer or the link register
  uint32_t forms_address : 1;
  uint32_t needs : 3, replaces : 3;
  uint32_t marks : 14;

  bool has(unsigned any) const { return (marks & any) != 0; }
  bool falls_through() const {
    return flow != Flow::kJump && flow != Flow::kIndirectJump && flow != Flow::kReturn &&
           flow != Flow::kInvalid && !has(kFinal);
  }
  // Whether what follows may just as well be another function, or data.
  bool may_not_return() const { return isa::is_call(flow) || flow == Flow::kTrap; }
};

static_assert(sizeof(Slot) == 12);

class Listing {
 public:
  // No instruction is allowed to straddle one of the `boundaries`.
  Listing(const isa::Elf& elf, std::vector<uint64_t> boundaries);

  const isa::Elf& elf;
  const isa::Architecture& architecture;

  Index size() const { return slots_.size(); }
  Slot& operator[](Index index) { return slots_[index]; }
  const Slot& operator[](Index index) const { return slots_[index]; }

  uint64_t image_base() const { return image_base_; }
  uint64_t address(Index index) const { return image_base_ + slots_[index].offset; }
  uint64_t end(Index index) const { return address(index) + slots_[index].size; }
  ByteView bytes(Index index) const;
  Instruction decode(Index index) const;

  bool is_executable(uint64_t address) const { return range_of(address) != nullptr; }
  // Whether it lies in a table through which modules call one another: a PLT or a GOT.
  bool is_linkage(uint64_t address) const;
  Index containing(uint64_t address) const;
  Index find(uint64_t address) const;
  void mark(uint64_t address, Mark mark);

  // The slot that follows in memory, or kNoIndex.
  Index next(Index index) const { return slots_[index].has(kLast) ? kNoIndex : index + 1; }
  Index skip_padding(Index index) const;
  // Whether control cannot simply run into this slot from the code before it.
  bool is_orphan(Index index) const;
  // Whether its neighborhood looks like code, for slots that nothing is known to reach.
  bool looks_clean(Index index) const;
  // An indirect jump just after the frame was released is a tail call, and has no cases.
  bool follows_epilogue(Index jump) const;

  // The instruction that last wrote `number`, within the straight run that ends before `index`.
  Index last_write(Index index, Register number) const;
  std::optional<int64_t> constant_before(Index index, Register number) const;

 private:
  struct CodeRange : Range {
    const uint8_t* bytes;
  };

  void find_ranges();
  void sweep(const CodeRange& range, const std::vector<uint64_t>& boundaries,
             std::span<const Slot> earlier);
  Slot make_slot(const Instruction& instruction) const;
  void sweep_all(std::vector<uint64_t>& boundaries);
  void resynchronize(std::vector<uint64_t>& boundaries);
  bool may_follow_data(Index index) const;
  void resolve_targets();
  const CodeRange* range_of(uint64_t address) const;

  uint64_t image_base_ = 0;
  std::vector<CodeRange> ranges_;
  std::vector<Range> linkage_;
  std::vector<Slot> slots_;
  std::vector<Index>
      buckets_;  // the first slot in each stretch of bytes, to find addresses quickly
};

}  // namespace rewritelab::rewriters
