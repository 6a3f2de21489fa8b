// The files that all guests of one run see: the sysroot laid over the allowed parts of the host,
// and an overlay in memory over both.
//
// Paths are resolved here, one name at a time; the host never follows a link or `..` for a guest.
// A FileSystem must outlive every table, file and mapping that came from it.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "emu/files/descriptor_table.h"

namespace rewritelab::emu {

// All paths are the host's.
struct FileSystemOptions {
  std::string program;
  // The path that the program goes by, if it stands in for another; only /proc/self/exe uses it.
  std::string known_as;
  std::string sysroot;  // empty for none
  std::string directory;
  std::vector<std::string> readable;
  std::vector<std::string> writable;
  uint64_t overlay_limit = 256 << 20;  // bytes
  uint32_t user = 1000;                // what getuid and getgid tell the guest
  uint32_t group = 1000;

  std::function<int64_t()> now;  // the guest's CLOCK_REALTIME in nanoseconds
  std::function<void(std::span<uint8_t>)> random;
  // Ends the run with this line, as soon as the current system call returns.
  std::function<void(const std::string&)> limit_reached;
};

struct FileChange {
  std::string path;
  const char* kind;  // file, directory, symlink, other or removed
  uint32_t mode;
  Bytes content;
};

struct FileReport {
  std::vector<FileChange> changes;  // sorted by path
  std::vector<std::string> denied;  // sorted
};

struct Volume;

class FileSystem {
 public:
  // Throws BadInput if a named folder is missing.
  explicit FileSystem(FileSystemOptions options);
  ~FileSystem();

  // The first process's working directory and umask.
  std::shared_ptr<Workplace> first_workplace();
  // A table in which those of these host descriptors that are open keep their numbers.
  std::shared_ptr<DescriptorTable> inherit(const std::vector<int>& host_descriptors);

  // Opens a program or its interpreter for execve; `contents_to_map(false)` gives its bytes.
  // Throws ENOENT, EACCES and the like. `options.program` needs no execute permission.
  FilePointer open_program(const Workplace& workplace, std::string_view path);

  // Host streams are the only things that become ready while no guest runs. When no thread can
  // run, the scheduler calls `forget_host_waits`, checks every waiter's condition once more, and
  // then, if `waits_for_host`, calls `wait_for_host` instead of skipping time or seeing a deadlock.
  void forget_host_waits();
  bool waits_for_host() const;
  // Returns early if a host signal arrives. A negative time is for ever. True if a stream is ready.
  bool wait_for_host(int64_t nanoseconds);

  // Call it after every address space is gone, so that shared mappings have been written back.
  FileReport report();

  Volume& volume() const { return *volume_; }

 private:
  std::unique_ptr<Volume> volume_;
};

}  // namespace rewritelab::emu
