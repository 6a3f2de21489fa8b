// An open file description: what dup and fork share.
//
// Nothing here waits. An operation that cannot go on returns -EAGAIN, and the system call waits
// for `poll` to change and tries again. Flags are the host's O_* values.
#pragma once

#include <fcntl.h>
#include <poll.h>

#include <memory>
#include <string>

#include "emu/files/contents.h"
#include "emu/files/failure.h"
#include "emu/files/inode.h"
#include "emu/kernel/clock.h"

namespace rewritelab::emu {

class OpenFile : public std::enable_shared_from_this<OpenFile> {
 public:
  OpenFile(Location location, int flags) : location(std::move(location)), flags(flags) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  virtual ~OpenFile();

  bool readable() const { return mode() == O_RDONLY || mode() == O_RDWR; }
  bool writable() const { return mode() == O_WRONLY || mode() == O_RDWR; }
  Inode& inode() const { return *location.inode; }
  Status status() const { return inode().status(); }
  // What /proc/self/fd and /proc/self/maps call it.
  std::string path() const { return location.path(); }

  // What mmap maps: a file's contents, or null for fresh zero pages (/dev/zero). Throws ENODEV,
  // EACCES or EPERM as mmap does. `shared_write` is MAP_SHARED with PROT_WRITE.
  std::shared_ptr<Contents> contents_to_map(bool shared_write);
  // Whether mprotect may add PROT_WRITE to a shared mapping that is made now.
  bool may_write_shared() const;

  // These give a count or minus an error number, since EAGAIN and EPIPE are everyday results.
  virtual int64_t read(std::span<uint8_t> bytes);
  virtual int64_t write(ByteView bytes);
  virtual int64_t read_at(uint64_t offset, std::span<uint8_t> bytes);
  virtual int64_t write_at(uint64_t offset, ByteView bytes);
  virtual int64_t seek(int64_t offset, int whence);
  // The POLL* events that hold now. `wanted` are those that the caller would wait for.
  virtual unsigned poll(unsigned wanted);
  // What `poll` says, cut to the wanted events and those that are always reported.
  unsigned events(unsigned wanted);
  // Grows whenever something happens that would wake a waiter; edge-triggered epoll watches it.
  virtual uint64_t activity() const { return 0; }
  // How many bytes a read would give, for FIONREAD.
  virtual int64_t available();
  // Completes "waits for …" in the report of a deadlock.
  virtual const char* awaited(unsigned wanted) const;
  // How long a read (POLLIN) or a write (POLLOUT) may wait, in nanoseconds; zero for ever.
  virtual int64_t patience(unsigned /*wanted*/) const { return 0; }
  // When `poll` will change of its own accord, as a timer's does.
  virtual Deadline alarm() { return {}; }
  virtual void truncate(uint64_t size);

  Location location;
  int flags;
  const uint64_t serial = ++last_serial_;  // no two ever have the same

 protected:
  virtual std::shared_ptr<Contents> contents();

 private:
  int mode() const { return flags & O_PATH ? O_ACCMODE : flags & O_ACCMODE; }

  static inline uint64_t last_serial_ = 0;
};

// Where a seek leads in a file of this size, or -EINVAL.
int64_t seek_target(int64_t position, int64_t size, int64_t offset, int whence);

using FilePointer = std::shared_ptr<OpenFile>;

}  // namespace rewritelab::emu
