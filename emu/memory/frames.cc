#include "emu/memory/frames.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace rewritelab::emu {
namespace {

constexpr uint64_t kLargestArena = uint64_t{256} << 30;
constexpr uint64_t kHugePage = 2 << 20;

}  // namespace

Frames::Frames(uint64_t limit_bytes)
    : capacity_((std::min(limit_bytes, kLargestArena) >> kPageShift) + kZeroFrame + 1),
      state_(kZeroFrame + 1) {
  void* arena = mmap(nullptr, arena_size(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (arena == MAP_FAILED) throw std::runtime_error("cannot reserve the guest's memory");
  arena_ = static_cast<uint8_t*>(arena);
  // Frames are used in order, so huge pages waste nothing; but a small guest should not clear one.
  if (arena_size() > kHugePage)
    madvise(arena_ + kHugePage, arena_size() - kHugePage, MADV_HUGEPAGE);
}

Frames::~Frames() { munmap(arena_, arena_size()); }

Frame Frames::allocate() {
  if (free_.empty()) {
    if (state_.size() == capacity_) throw OutOfFrames{};
    state_.push_back({.references = 1});
    return state_.size() - 1;
  }
  const Frame frame = free_.back();
  free_.pop_back();
  will_write(frame);
  state_[frame].references = 1;
  return frame;
}

Frame Frames::allocate_zeroed() {
  const bool used_before = !free_.empty();
  const Frame frame = allocate();
  if (used_before) std::memset(bytes(frame), 0, kPageSize);
  return frame;
}

Frame Frames::allocate_copy(Frame original) {
  const Frame frame = allocate();
  std::memcpy(bytes(frame), bytes(original), kPageSize);
  return frame;
}

void Frames::release(Frame frame) {
  if (--state_[frame].references == 0) free_.push_back(frame);
}

void Frames::drop_code(Frame frame) {
  state_[frame].has_code = false;
  if (caches_ != nullptr) caches_->forget_code(frame);
  // Otherwise the CPU would translate it again without our knowing.
  forget_addresses();
}

void Frames::grant_write(Frame frame) {
  will_write(frame);
  state_[frame].writable_in = epoch_;
}

void Frames::grant_execute(Frame frame) {
  if (state_[frame].writable_in == epoch_) forget_addresses();
  state_[frame].has_code = true;
}

void Frames::forget_addresses() {
  ++epoch_;
  if (caches_ != nullptr) caches_->forget_addresses();
}

void Frames::forget_range(uint64_t start, uint64_t end) {
  constexpr uint64_t kWorthPicking = 64 * kPageSize;
  if (end - start > kWorthPicking) return forget_addresses();
  if (caches_ == nullptr) return;
  for (uint64_t page = start; page < end; page += kPageSize) caches_->forget_page(page);
}

}  // namespace rewritelab::emu
