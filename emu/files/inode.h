// A file of any kind, apart from its names and from those who have it open.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <string>

#include "emu/files/locks.h"

namespace rewritelab::emu {

class Directory;
class Inode;
class OpenFile;

// All real files seem to be on one device, whatever the host's mounts are.
constexpr uint64_t kDiskDevice = 0x801;
constexpr uint64_t kMemoryDevice = 1;
constexpr uint64_t kKernelDevice = 5;
constexpr uint64_t kPipeDevice = 13;
constexpr uint64_t kSocketDevice = 8;
constexpr uint64_t kAnonymousDevice = 14;

// Times are nanoseconds since 1970.
struct Status {
  uint64_t device = 0;
  uint64_t number = 0;
  uint32_t mode = 0;
  uint32_t links = 1;
  uint32_t user = 0;
  uint32_t group = 0;
  uint64_t special_device = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;
  uint32_t block_size = 4096;
  int64_t accessed = 0;
  int64_t modified = 0;
  int64_t changed = 0;
};

// A file, and the name by which it was reached. A pipe or a socket has a name and no parent.
struct Location {
  std::shared_ptr<Inode> inode;
  std::shared_ptr<Directory> parent;
  std::string name;

  std::string path() const;
};

class Inode : public std::enable_shared_from_this<Inode> {
 public:
  explicit Inode(const Status& status) : attributes(status), first_mode(status.mode) {}
  Inode(const Inode&) = delete;
  Inode& operator=(const Inode&) = delete;
  virtual ~Inode() = default;

  uint32_t type() const { return attributes.mode & S_IFMT; }
  virtual Status status() { return attributes; }
  // Permissions have been checked. Throws ENXIO unless a kind of file knows better.
  virtual std::shared_ptr<OpenFile> open(const Location& location, int flags);
  // Passes a new mode or new times on to the host, for a file in a writable folder.
  virtual void store_mode() {}
  virtual void store_times() {}
  // Whether the host sees what is done to it.
  virtual bool writes_through() const { return false; }
  // Whether it belongs to the kernel (/proc, a device), so that guests cannot rename it.
  bool synthetic() const { return attributes.device != kDiskDevice; }

  Status attributes;
  uint32_t first_mode;  // for the report of changes
  FileLocks locks;
};

class Symlink : public Inode {
 public:
  Symlink(const Status& status, std::string target);

  std::string target;
  // A link such as /proc/self/fd/0 leads straight to a file, whatever its text says.
  Location destination;
};

}  // namespace rewritelab::emu
