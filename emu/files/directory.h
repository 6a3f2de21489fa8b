// A directory: names in memory, over a folder of the sysroot, over a folder of the host.
//
// A name is fetched from those layers when it is first used. From then on it lives here, with
// what it first held, from which the report of changes is made.
#pragma once

#include <map>
#include <vector>

#include "emu/files/host_folder.h"
#include "emu/files/volume.h"

namespace rewritelab::emu {

using InodePointer = std::shared_ptr<Inode>;

class Directory : public Inode {
 public:
  struct Layers {
    std::shared_ptr<HostFolder> sysroot;
    std::shared_ptr<HostFolder> host;
    Permit permit = Permit::passage;
    const Grant* grant = nullptr;
    uint64_t host_device = 0;
  };

  Directory(Volume& volume, const Status& status, Layers layers)
      : Inode(status), volume_(volume), layers_(std::move(layers)) {}
  Directory(Volume& volume, const Status& status) : Inode(status), volume_(volume) {}

  std::shared_ptr<Directory> self() { return static_pointer_cast<Directory>(shared_from_this()); }
  // The root is its own parent.
  virtual std::shared_ptr<Directory> parent();
  std::string path() const;
  std::string path_of(std::string_view name) const;
  bool removed() const { return attributes.links == 0; }
  Location location();

  // Null if there is no such name.
  virtual InodePointer find(const std::string& name);
  // Sorted.
  virtual std::vector<std::string> names();
  // The host's path for a name that it may have but that guests may not see; else empty.
  std::string hidden_path(const std::string& name) const;

  // Makes a name lead to a file, or with null to nothing. The host is not told.
  void set(const std::string& name, const InodePointer& inode);
  // Adds a name that counts as having always been there.
  void mount(const std::string& name, const InodePointer& inode);
  // Where a name is on the host, if changes to it go there; else a HostName without a folder.
  HostName writable_name(const std::string& name) const;
  // Takes in a file that was just made on the host.
  InodePointer adopt(const std::string& name, const Status& status);

  // What was here before the run.
  InodePointer find_original(const std::string& name);
  std::vector<std::string> original_names();
  std::vector<std::string> used_names() const;

  FilePointer open(const Location& location, int flags) override;
  void store_mode() override;
  void store_times() override;
  bool writes_through() const override { return layers_.permit == Permit::write; }

 protected:
  void place_under(Directory& parent, const std::string& name);

  Volume& volume_;

 private:
  struct Entry {
    InodePointer current;
    InodePointer original;
  };

  Entry* entry(const std::string& name);
  InodePointer fetch(const std::string& name);
  InodePointer fetch_file(const HostName& place, const struct stat& host, bool writable);
  void attach(const std::string& name, const InodePointer& inode);

  Layers layers_;
  std::map<std::string, Entry> entries_;
  std::weak_ptr<Directory> parent_;
  std::string name_;
};

// The inode as a directory. Throws ENOTDIR.
std::shared_ptr<Directory> as_directory(const InodePointer& inode);

class OpenDirectory final : public OpenFile {
 public:
  using OpenFile::OpenFile;

  struct Item {
    std::string name;
    uint64_t number;
    uint32_t type;
  };
  // The item at the current position; its name is empty at the end.
  Item peek();
  int64_t position() const { return position_; }
  void advance() { ++position_; }

  int64_t read(std::span<uint8_t> /*bytes*/) override { return -EISDIR; }
  int64_t read_at(uint64_t /*offset*/, std::span<uint8_t> /*bytes*/) override { return -EISDIR; }
  int64_t seek(int64_t offset, int whence) override;

 private:
  std::vector<std::string> names_;  // as they were when reading began
  int64_t position_ = 0;
};

}  // namespace rewritelab::emu
