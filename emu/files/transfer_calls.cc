// Calls that move bytes: read, write, and copying from one file to another.
#include <sys/resource.h>
#include <sys/uio.h>

#include <climits>

#include "emu/files/call_support.h"
#include "emu/files/pipe.h"

namespace rewritelab::emu {
namespace {

// In place of an offset: use the file's own position, and move it.
constexpr int64_t kCurrent = -1;

Result read_into(Thread& thread, int descriptor, const Buffers& buffers, int64_t offset) {
  OpenFile& file = file_of(thread, descriptor);
  require(file.readable(), EBADF);
  const uint64_t total = buffers.usable(Access::write);
  uint64_t done = 0;
  while (true) {
    const std::span<uint8_t> room = scratch(total - done);
    const int64_t count = offset == kCurrent ? file.read(room) : file.read_at(offset + done, room);
    if (count < 0 && done > 0) return done;
    if (count == -EAGAIN) return wait_for(thread, file, POLLIN);
    if (count < 0) return count;
    buffers.scatter(done, room.first(count));
    done += count;
    if (done == total || static_cast<size_t>(count) < room.size()) return done;
  }
}

// Cuts a write to what RLIMIT_FSIZE allows.
uint64_t within_size_limit(Thread& thread, OpenFile& file, int64_t offset, uint64_t size) {
  const uint64_t limit = thread.process.limits[RLIMIT_FSIZE].soft;
  if (limit == RLIM_INFINITY || size == 0 || file.inode().type() != S_IFREG) return size;
  if (offset == kCurrent) offset = file.seek(0, SEEK_CUR);
  const uint64_t start = file.flags & O_APPEND ? file.status().size : offset;
  if (start < limit) return std::min(size, limit - start);
  thread.raise(SIGXFSZ);
  fail(EFBIG);
}

int64_t write_once(Thread& thread, OpenFile& file, int64_t offset, ByteView bytes) {
  const int64_t count = offset == kCurrent ? file.write(bytes) : file.write_at(offset, bytes);
  if (count == -EPIPE) thread.raise(SIGPIPE);
  return count;
}

Result write_from(Thread& thread, int descriptor, const Buffers& buffers, int64_t offset) {
  OpenFile& file = file_of(thread, descriptor);
  require(file.writable(), EBADF);
  const uint64_t total = within_size_limit(thread, file, offset, buffers.usable(Access::read));
  uint64_t& done = thread.call.progress;
  if (done > total) return done;  // another thread took pages away during the wait
  do {
    const std::span<uint8_t> bytes = scratch(total - done);
    buffers.gather(done, bytes);
    const int64_t count =
        write_once(thread, file, offset == kCurrent ? offset : offset + done, bytes);
    if (count == -EAGAIN) return wait_for(thread, file, POLLOUT);
    if (count <= 0) return done ? static_cast<Result>(done) : count;
    done += count;
    // An eventfd takes one value a call.
    if (file.inode().type() == 0) break;
  } while (done < total);
  return done;
}

int64_t explicit_offset(int64_t offset) {
  require(offset >= 0, EINVAL);
  return offset;
}

template <auto kMove>
Result plain(Thread& thread, int descriptor, Buffer buffer, uint64_t size) {
  // An exception would cost ten times what the call does.
  if (!thread.call.resumed && !thread.descriptors().find(descriptor)) return -EBADF;
  return kMove(thread, descriptor, Buffers(thread, buffer, size), kCurrent);
}

template <auto kMove>
Result positioned(Thread& thread, int descriptor, Buffer buffer, uint64_t size, int64_t offset) {
  return kMove(thread, descriptor, Buffers(thread, buffer, size), explicit_offset(offset));
}

template <auto kMove>
Result vectored(Thread& thread, int descriptor, Pointer<Vector> vectors, uint64_t count) {
  return kMove(thread, descriptor, Buffers(thread, vectors, count), kCurrent);
}

template <auto kMove>
Result vectored_at(Thread& thread, int descriptor, Pointer<Vector> vectors, uint64_t count,
                   int64_t offset) {
  return kMove(thread, descriptor, Buffers(thread, vectors, count), explicit_offset(offset));
}

template <auto kMove>
Result vectored_with_flags(Thread& thread, int descriptor, Pointer<Vector> vectors, uint64_t count,
                           int64_t offset, uint64_t /*high_half*/, int flags) {
  require(offset >= kCurrent, EINVAL);
  require(!(flags & ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC)), EOPNOTSUPP);
  return kMove(thread, descriptor, Buffers(thread, vectors, count), offset);
}

Result sys_lseek(Thread& thread, int descriptor, int64_t offset, int whence) {
  OpenFile& file = thread.descriptors().get(descriptor);
  return whence < 0 || whence > SEEK_HOLE ? -EINVAL : file.seek(offset, whence);
}

// One side of a copy between files.
struct Side {
  Side(Thread& thread, int descriptor, Pointer<int64_t> offset_pointer)
      : file(thread.descriptors().get(descriptor)),
        pipe(dynamic_cast<Pipe*>(&file.inode())),
        pointer(offset_pointer),
        offset(pointer ? explicit_offset(thread.memory().load(pointer)) : kCurrent) {
    require(!(pipe && pointer), ESPIPE);
  }

  int64_t position() const { return offset == kCurrent ? file.seek(0, SEEK_CUR) : offset; }

  OpenFile& file;
  Pipe* pipe;
  Pointer<int64_t> pointer;
  int64_t offset;
};

// Unlike `wait_for`, it leaves the call to find both of its files again.
Result wait_to_copy(Thread& thread, OpenFile& file, unsigned events, bool dont_wait) {
  if (dont_wait || file.flags & O_NONBLOCK) return -EAGAIN;
  return wait_for_any(thread, {{file.shared_from_this(), events}}, {}, file.awaited(events),
                      OnSignal::restart);
}

// Takes from the source only what the destination has accepted, so nothing is lost in between.
Result copy(Thread& thread, const Side& from, const Side& to, uint64_t size, bool dont_wait,
            bool consume = true) {
  require(from.file.readable() && to.file.writable(), EBADF);
  require(!(to.file.flags & O_APPEND), EINVAL);
  const int64_t start = from.position();
  require(start >= 0 || from.pipe || to.pipe, EINVAL);
  size = within_size_limit(thread, to.file, to.offset, std::min<uint64_t>(size, INT32_MAX));
  uint64_t done = 0;
  while (done < size) {
    std::span<uint8_t> bytes = scratch(size - done);
    int64_t count = 0;
    if (start >= 0) {
      count = from.file.read_at(start + done, bytes);
    } else if (from.pipe) {
      count = from.pipe->peek(bytes);
      if (count == 0 && !(from.file.poll(POLLIN) & POLLHUP)) count = -EAGAIN;
    } else if (to.file.poll(POLLOUT) == POLLOUT) {
      count = from.file.read(bytes.first(std::min(bytes.size(), to.pipe->room())));
    } else {
      const int64_t error = write_once(thread, to.file, kCurrent, scratch(PIPE_BUF));
      return error == -EAGAIN ? wait_to_copy(thread, to.file, POLLOUT, dont_wait) : error;
    }
    if (count == -EAGAIN) return wait_to_copy(thread, from.file, POLLIN, dont_wait);
    if (count < 0 && done == 0) return count == -EISDIR ? -EINVAL : count;
    if (count <= 0) break;
    count =
        write_once(thread, to.file, to.pointer ? to.offset + done : kCurrent, bytes.first(count));
    if (count < 0 && done == 0) {
      return count == -EAGAIN ? wait_to_copy(thread, to.file, POLLOUT, dont_wait) : count;
    }
    if (count <= 0) break;
    done += count;
    if (from.pipe && consume) from.file.read(bytes.first(count));
    if (start < 0) break;
  }
  if (start >= 0 && !from.pointer) from.file.seek(start + done, SEEK_SET);
  if (from.pointer) thread.memory().store(from.pointer, from.offset + done);
  if (to.pointer) thread.memory().store(to.pointer, to.offset + done);
  return done;
}

Result sys_sendfile(Thread& thread, int to, int from, Pointer<int64_t> offset, uint64_t size) {
  const Side source(thread, from, offset);
  require(!source.pipe, EINVAL);
  return copy(thread, source, Side(thread, to, {}), size, false);
}

Result sys_copy_file_range(Thread& thread, int from, Pointer<int64_t> from_offset, int to,
                           Pointer<int64_t> to_offset, uint64_t size, unsigned flags) {
  const Side source(thread, from, from_offset);
  const Side destination(thread, to, to_offset);
  require(flags == 0, EINVAL);
  for (const Side* side : {&source, &destination}) {
    require(side->file.inode().type() != S_IFDIR, EISDIR);
    require(side->file.inode().type() == S_IFREG, EINVAL);
  }
  require(!(destination.file.flags & O_APPEND), EBADF);
  if (&source.file.inode() == &destination.file.inode()) {
    const int64_t left = static_cast<int64_t>(source.file.status().size) - source.position();
    size = std::min<uint64_t>(size, std::max<int64_t>(left, 0));
    require(static_cast<uint64_t>(std::abs(source.position() - destination.position())) >= size,
            EINVAL);
  }
  return copy(thread, source, destination, size, false);
}

Result sys_splice(Thread& thread, int from, Pointer<int64_t> from_offset, int to,
                  Pointer<int64_t> to_offset, uint64_t size, unsigned flags) {
  const Side source(thread, from, from_offset);
  const Side destination(thread, to, to_offset);
  require(source.pipe != destination.pipe, EINVAL);
  return copy(thread, source, destination, size, flags & SPLICE_F_NONBLOCK);
}

Result sys_tee(Thread& thread, int from, int to, uint64_t size, unsigned flags) {
  const Side source(thread, from, {});
  const Side destination(thread, to, {});
  require(source.pipe && destination.pipe && source.pipe != destination.pipe, EINVAL);
  return copy(thread, source, destination, size, flags & SPLICE_F_NONBLOCK, false);
}

}  // namespace

Rows transfer_calls() {
  using enum Type;
  const char* const no_flags = "RWF_NOWAIT and RWF_APPEND give EOPNOTSUPP";
  const char* const guest_pipes = "an inherited pipe does not count as a pipe";
  return {
      row<plain<read_into>>("read", {descriptor, bytes_out, size}),
      row<plain<write_from>>("write", {descriptor, bytes_in, size}),
      row<positioned<read_into>>("pread64", {descriptor, bytes_out, size, offset}),
      row<positioned<write_from>>("pwrite64", {descriptor, bytes_in, size, offset}),
      row<vectored<read_into>>("readv", {descriptor, vectors_out, integer}),
      row<vectored<write_from>>("writev", {descriptor, vectors_in, integer}),
      row<vectored_at<read_into>>("preadv", {descriptor, vectors_out, integer, offset}),
      row<vectored_at<write_from>>("pwritev", {descriptor, vectors_in, integer, offset}),
      row<vectored_with_flags<read_into>>("preadv2",
                                          {descriptor, vectors_out, integer, offset, size, hex})
          .partial(no_flags),
      row<vectored_with_flags<write_from>>("pwritev2",
                                           {descriptor, vectors_in, integer, offset, size, hex})
          .partial(no_flags),
      row<sys_lseek>("lseek", {descriptor, offset, integer}),
      row<sys_sendfile>("sendfile", {descriptor, descriptor, one_word, size}),
      row<sys_copy_file_range>("copy_file_range",
                               {descriptor, one_word, descriptor, one_word, size, hex}),
      row<sys_splice>("splice", {descriptor, one_word, descriptor, one_word, size, hex})
          .partial(guest_pipes),
      row<sys_tee>("tee", {descriptor, descriptor, size, hex}).partial(guest_pipes),
  };
}

}  // namespace rewritelab::emu
