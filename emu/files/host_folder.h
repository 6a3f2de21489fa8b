// The only door to the host's file system: a folder, in which one name at a time is used, without
// following links. So no rename or symlink, by a guest or by anyone else, leads out of it.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "emu/files/failure.h"

namespace rewritelab::emu {

// Gives the result of a host call, or throws its errno.
template <typename T>
T host_checked(T result) {
  if (result < 0) fail(errno);
  return result;
}

class HostDescriptor {
 public:
  explicit HostDescriptor(int number = -1) : number_(number) {}
  HostDescriptor(HostDescriptor&& other) noexcept : number_(other.release()) {}
  HostDescriptor& operator=(HostDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~HostDescriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

class HostFolder;

// One name in a host folder. Its `folder` is null where there is no such name.
struct HostName {
  std::shared_ptr<HostFolder> folder;
  std::string name;

  std::string path() const;
  // Throws the host's errno.
  HostDescriptor open(int flags, uint32_t mode = 0) const;
  // False if there is no such file.
  bool status(struct stat& status) const;
  std::string link_target() const;
  void set_mode(uint32_t mode) const;
  void set_times(int64_t accessed, int64_t modified) const;
};

class HostFolder : public std::enable_shared_from_this<HostFolder> {
 public:
  // For a root, `place.name` is an absolute path.
  explicit HostFolder(HostName place) : place(std::move(place)) {}

  // Stays good while one other folder is used. Throws the host's errno.
  int descriptor();
  std::vector<std::string> names();
  // Whether it shows the host's kernel, as /proc and /sys do, wherever it is mounted.
  bool shows_kernel();

  HostName place;

 private:
  HostDescriptor descriptor_;
};

}  // namespace rewritelab::emu
