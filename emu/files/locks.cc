#include "emu/files/locks.h"

#include <algorithm>

#include "emu/files/failure.h"

namespace rewritelab::emu {
namespace {

constexpr size_t kMostLocks = 1 << 16;

bool overlap(const FileLock& one, const FileLock& other) {
  return one.whole_file == other.whole_file && one.first <= other.last && other.first <= one.last;
}

}  // namespace

const FileLock* FileLocks::conflict(const FileLock& wanted) const {
  for (const FileLock& lock : held_) {
    const bool excludes = lock.exclusive || wanted.exclusive;
    if (lock.owner != wanted.owner && excludes && overlap(lock, wanted)) return &lock;
  }
  return nullptr;
}

void FileLocks::add(FileLock lock) {
  require(held_.size() < kMostLocks, ENOLCK);
  remove(lock);
  std::erase_if(held_, [&](const FileLock& other) {
    const bool alike = other.owner == lock.owner && other.whole_file == lock.whole_file &&
                       other.exclusive == lock.exclusive;
    if (!alike || (other.last != lock.first - 1 && lock.last != other.first - 1)) return false;
    lock.first = std::min(lock.first, other.first);
    lock.last = std::max(lock.last, other.last);
    return true;
  });
  held_.push_back(lock);
}

void FileLocks::remove(const FileLock& range) {
  std::vector<FileLock> kept;
  for (const FileLock& lock : held_) {
    if (lock.owner != range.owner || !overlap(lock, range)) {
      kept.push_back(lock);
      continue;
    }
    if (lock.first < range.first) kept.emplace_back(lock).last = range.first - 1;
    if (lock.last > range.last) kept.emplace_back(lock).first = range.last + 1;
  }
  held_ = std::move(kept);
}

void FileLocks::release(const void* owner) {
  std::erase_if(held_, [&](const FileLock& lock) { return lock.owner == owner; });
}

}  // namespace rewritelab::emu
