// The physical memory of a run: one arena, handed out a frame at a time.
//
// Unicorn keeps translated code by frame and notices no write to it. So every write to a frame
// that has been executed must be announced with `will_write`, which drops that code.
#pragma once

#include <exception>
#include <vector>

#include "emu/memory/pointer.h"

namespace rewritelab::emu {

using Frame = uint32_t;
// Always zeros and never freed. Untouched anonymous memory reads from it.
constexpr Frame kZeroFrame = 1;

// Thrown when the guests have touched all the memory that they may.
struct OutOfFrames : std::exception {};

// What a CPU remembers about memory.
class MemoryCaches {
 public:
  virtual ~MemoryCaches() = default;
  virtual void forget_code(Frame frame) = 0;
  virtual void forget_page(uint64_t address) = 0;
  virtual void forget_addresses() = 0;
};

class Frames {
 public:
  explicit Frames(uint64_t limit_bytes);
  Frames(const Frames&) = delete;
  Frames& operator=(const Frames&) = delete;
  ~Frames();

  uint8_t* arena() const { return arena_; }
  // The most that the guest has had in use at one time.
  uint64_t peak_size() const { return (state_.size() - kZeroFrame - 1) << kPageShift; }
  uint64_t arena_size() const { return uint64_t{capacity_} << kPageShift; }
  uint8_t* bytes(Frame frame) const { return arena_ + (uint64_t{frame} << kPageShift); }
  uint64_t bytes_in_use() const { return (state_.size() - free_.size()) << kPageShift; }

  Frame allocate_zeroed();
  Frame allocate_copy(Frame original);
  void retain(Frame frame) { ++state_[frame].references; }
  void release(Frame frame);
  bool shared(Frame frame) const { return state_[frame].references > 1; }

  void will_write(Frame frame) {
    if (state_[frame].has_code) drop_code(frame);
  }
  // The CPU is about to be allowed to do these without asking again.
  void grant_write(Frame frame);
  void grant_execute(Frame frame);
  bool has_code(Frame frame) const { return state_[frame].has_code; }

  // Makes the CPU ask again for every address.
  void forget_addresses();
  void forget_range(uint64_t start, uint64_t end);
  void attach(MemoryCaches* caches) { caches_ = caches; }

 private:
  struct State {
    uint32_t references = 0;
    uint32_t writable_in = 0;  // the last `epoch_` in which the CPU could write it
    bool has_code = false;
  };

  Frame allocate();
  void drop_code(Frame frame);

  uint32_t capacity_;
  uint8_t* arena_;
  std::vector<State> state_;
  std::vector<Frame> free_;
  uint32_t epoch_ = 1;
  MemoryCaches* caches_ = nullptr;
};

}  // namespace rewritelab::emu
