// Pictures of memory for a report: the stack that input was last written to, and the code before
// and after it first changed. They are taken at reads of stdin, when no runtime is halfway through
// a change. emu/snapshot.py describes the fields.
#pragma once

#include <deque>

#include "emu/cpu/profile.h"
#include "emu/kernel/process.h"

namespace rewritelab::emu {

class Snapshots {
 public:
  struct Piece {
    uint64_t address = 0;
    Bytes bytes;
    bool operator==(const Piece&) const = default;
  };
  struct Mapping {
    uint64_t start, end;
    bool executable;
    Origin origin;
  };
  struct Picture {
    std::vector<Mapping> mappings;
    std::vector<Piece> pieces;
  };
  struct Write {
    uint64_t address = 0;
    Bytes before, after;
  };

  void enter(Thread& thread);
  void leave(Thread& thread, Result result);

  std::vector<Picture> layouts;  // at most two
  Picture stack;                 // one piece, as it was after the last of `writes`
  std::deque<Write> writes;      // the latest ones of that process

 private:
  void look_at_code(AddressSpace& memory);

  uint64_t code_version_ = 0;
  int looks_ = 0;
  uint64_t writer_ = 0;           // the identity of its memory
  std::map<int, Write> reading_;  // by thread
};

}  // namespace rewritelab::emu
