// What the handlers of file and socket calls share: arguments in, descriptors out, and waiting.
#pragma once

#include "emu/files/calls.h"
#include "emu/files/paths.h"
#include "emu/kernel/kernel.h"

namespace rewritelab::emu {

inline Volume& volume_of(Thread& thread) { return thread.kernel.files.volume(); }

// Throws EMFILE. Ask before doing what cannot be undone.
int free_descriptor(Thread& thread, int lowest = 0);
int add_descriptor(Thread& thread, FilePointer file, bool close_on_exec);
void add_descriptor_pair(Thread& thread, const std::pair<FilePointer, FilePointer>& files,
                         bool close_on_exec, Pointer<int> result);
// Throws EBADF. A call that has waited keeps its file, even if another thread closed it meanwhile.
OpenFile& file_of(Thread& thread, int descriptor);

Path path_at(Thread& thread, int directory, std::string text);
Path path_at(Thread& thread, int directory, String text);
// Heeds AT_EMPTY_PATH and AT_SYMLINK_NOFOLLOW. Its `inode` is null if there is no such file.
Location locate(Thread& thread, int directory, String text, int flags);
// Throws ENOENT instead.
Location locate_existing(Thread& thread, int directory, String text, int flags);

// `Here<sys_mkdirat>::call` serves mkdir: the same call, from the working directory.
template <auto kHandler>
struct Here;
template <typename... Rest, Result (*kHandler)(Thread&, int, Rest...)>
struct Here<kHandler> {
  static Result call(Thread& thread, Rest... rest) { return kHandler(thread, AT_FDCWD, rest...); }
};

// The events that hold for this thread, out of those wanted and those that are always reported.
unsigned events_of(Thread& thread, OpenFile& file, unsigned wanted);

struct Watch {
  FilePointer file;
  unsigned events;
  unsigned wakers = ~0U;  // select ignores some of what is always reported
};

// Fixes the end of the call's wait on its first run, and gives it on every run. Negative is never.
Deadline timeout_of(Thread& thread, int64_t nanoseconds);
Result wait_for_any(Thread& thread, std::vector<Watch> watches, const Deadline& timeout,
                    const char* what, OnSignal on_signal);
// For a call that got EAGAIN from `file`. If it may not wait, gives its progress or EAGAIN.
Result wait_for(Thread& thread, OpenFile& file, unsigned events, bool dont_wait = false);

struct Vector {
  Buffer start;
  uint64_t size;
};

// The guest's side of a transfer: one buffer, or an array of iovecs seen as one.
class Buffers {
 public:
  Buffers(Thread& thread, Buffer start, uint64_t size);
  Buffers(Thread& thread, Pointer<Vector> vectors, uint64_t count);

  // How many bytes a transfer can move before it meets a bad page. Throws EFAULT if none.
  uint64_t usable(Access access) const;
  void gather(uint64_t skip, std::span<uint8_t> bytes) const;
  void scatter(uint64_t skip, ByteView bytes) const;

 private:
  std::span<const Vector> parts() const { return many_.empty() ? std::span(&one_, 1) : many_; }
  template <typename Copy>
  void each_part(uint64_t skip, uint64_t size, Copy copy) const;

  AddressSpace& memory_;
  Vector one_{};
  std::vector<Vector> many_;
};

// Room for bytes on their way between a guest and a file. It is shorter than asked for only if
// that is more than the largest datagram.
std::span<uint8_t> scratch(uint64_t size);

}  // namespace rewritelab::emu
