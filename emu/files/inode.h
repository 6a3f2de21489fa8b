// A file of any kind, apart from its names and from those who have it open.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace rewritelab::emu {

class Directory;
class FileLocks;
class Inode;
class OpenFile;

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
  explicit Inode(const Status& status) : attributes(status) {}
  Inode(const Inode&) = delete;
  Inode& operator=(const Inode&) = delete;
  virtual ~Inode() = default;

  virtual Status status() { return attributes; }

  Status attributes;
};

}  // namespace rewritelab::emu
