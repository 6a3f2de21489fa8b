// What all files of a run share: the tree's root, the accounts, and the making of inodes.
//
// Nothing that a guest sees of an inode comes from the host's own numbering: a host file's number
// is a hash of its path, and new files count up. So a run repeats on any machine.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "emu/files/file_system.h"
#include "emu/files/grants.h"

namespace rewritelab::emu {

class HostStream;
struct Network;

struct Volume {
  explicit Volume(FileSystemOptions options) : options(std::move(options)) {}

  int64_t now() const { return options.now(); }
  // For a file that a guest makes now.
  Status new_status(uint32_t mode, uint64_t device = kDiskDevice);
  // For a file that the kernel provides.
  Status fixed_status(uint32_t mode, std::string_view path) const;
  Status host_status(const struct stat& host, std::string_view path) const;
  // A nameless file of the kernel's, such as an eventfd.
  Location anonymous(const char* kind);

  // `wanted` holds R_OK, W_OK and X_OK.
  bool permits(const Inode& inode, int wanted) const;
  void check(const Inode& inode, int wanted) const { require(permits(inode, wanted), EACCES); }
  bool owns(const Inode& inode) const { return inode.attributes.user == options.user; }
  void touch(Inode& inode) const { inode.attributes.modified = inode.attributes.changed = now(); }

  // Counts memory held for guests. Past the limit it ends the run and gives false.
  bool try_charge(uint64_t bytes);
  void charge(uint64_t bytes) { require(try_charge(bytes), ENOSPC); }
  void refund(uint64_t bytes) { charged -= bytes; }

  // Asks that the scheduler, when it has nothing to run, wait for a host descriptor.
  void await_host(int descriptor, short events);

  FileSystemOptions options;
  Grant grants;
  std::string program;   // without links
  std::string known_as;  // likewise
  bool started = false;  // whether the program has been opened
  uint64_t charged = 0;
  std::map<uint64_t, uint64_t> last_numbers;  // by device
  std::set<std::string> denied;
  // The names of one host file share an inode, unless only some of them are writable.
  std::map<std::tuple<uint64_t, uint64_t, bool>, std::weak_ptr<Inode>> host_files;
  std::vector<pollfd> host_waits;
  std::weak_ptr<HostStream> terminal;
  std::shared_ptr<Network> network;  // made with the first socket
  std::shared_ptr<Directory> root;
};

}  // namespace rewritelab::emu
