// The advisory locks on one file. They hold among the guests of a run; the host never sees them.
#pragma once

#include <cstdint>
#include <vector>

namespace rewritelab::emu {

struct FileLock {
  // A descriptor table for a POSIX lock; an open file for flock and F_OFD_SETLK.
  const void* owner = nullptr;
  bool whole_file = false;  // made by flock, whose locks never meet those of fcntl
  bool exclusive = false;
  int process = -1;
  int64_t first = 0;
  int64_t last = INT64_MAX;
};

class FileLocks {
 public:
  // Another owner's lock that stands in the way, or null.
  const FileLock* conflict(const FileLock& wanted) const;
  void add(FileLock lock);
  void remove(const FileLock& range);
  void release(const void* owner);

 private:
  std::vector<FileLock> held_;
};

}  // namespace rewritelab::emu
