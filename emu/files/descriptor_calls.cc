// Calls on descriptors themselves: closing, copying, flags, locks, sizes.
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "emu/files/call_support.h"
#include "emu/files/pipe.h"
#include "emu/files/regular_file.h"
#include "emu/files/terminal.h"

namespace rewritelab::emu {
namespace {

OpenFile& any_file(Thread& thread, int descriptor) {
  OpenFile* file = thread.descriptors().find(descriptor);
  require(file != nullptr, EBADF);
  return *file;
}

Result sys_close(Thread& thread, int descriptor) {
  return thread.descriptors().close(descriptor) ? 0 : -EBADF;
}

Result sys_close_range(Thread& thread, uint32_t first, uint32_t last, uint32_t flags) {
  constexpr uint32_t kUnshare = 2;
  constexpr uint32_t kOnExec = 4;
  require(first <= last && !(flags & ~(kUnshare | kOnExec)), EINVAL);
  if (flags & kUnshare && thread.descriptor_table.use_count() > 1) {
    thread.descriptor_table = std::make_shared<DescriptorTable>(thread.descriptors());
  }
  DescriptorTable& table = thread.descriptors();
  for (int64_t descriptor = first; descriptor <= last && descriptor < table.end(); ++descriptor) {
    if (flags & kOnExec) {
      table.set_close_on_exec(descriptor, true);
    } else {
      table.close(descriptor);
    }
  }
  return 0;
}

Result sys_dup(Thread& thread, int descriptor) {
  return add_descriptor(thread, any_file(thread, descriptor).shared_from_this(), false);
}

bool within_limit(Thread& thread, uint64_t descriptor) {
  return descriptor < std::min<uint64_t>(thread.process.limits[RLIMIT_NOFILE].soft, 1 << 20);
}

Result sys_dup3(Thread& thread, int from, int to, int flags) {
  require(!(flags & ~O_CLOEXEC) && from != to, EINVAL);
  require(within_limit(thread, to), EBADF);
  thread.descriptors().install(to, any_file(thread, from).shared_from_this(), flags);
  return to;
}

Result sys_dup2(Thread& thread, int from, int to) {
  any_file(thread, from);
  return from == to ? to : sys_dup3(thread, from, to, 0);
}

Result sys_pipe2(Thread& thread, Pointer<int> ends, int flags) {
  require(!(flags & ~(O_CLOEXEC | O_NONBLOCK)), EINVAL);
  add_descriptor_pair(thread, Pipe::make(volume_of(thread), flags & O_NONBLOCK), flags & O_CLOEXEC,
                      ends);
  return 0;
}

Result sys_pipe(Thread& thread, Pointer<int> ends) { return sys_pipe2(thread, ends, 0); }

Result take_lock(Thread& thread, OpenFile& file, const FileLock& lock, bool may_wait) {
  if (!file.inode().locks.conflict(lock)) {
    file.inode().locks.add(lock);
    return 0;
  }
  if (!may_wait) return -EAGAIN;
  return thread.block({"a lock on a file", [inode = file.location.inode, lock] {
                         return !inode->locks.conflict(lock);
                       }});
}

FileLock range_of(OpenFile& file, const struct flock& request) {
  require(request.l_whence >= SEEK_SET && request.l_whence <= SEEK_END, EINVAL);
  FileLock lock{.exclusive = request.l_type == F_WRLCK};
  lock.first = seek_target(std::max<int64_t>(file.seek(0, SEEK_CUR), 0), file.status().size,
                           request.l_start, request.l_whence);
  require(lock.first >= 0, EINVAL);
  if (request.l_len > 0) {
    require(!__builtin_add_overflow(lock.first, request.l_len - 1, &lock.last), EOVERFLOW);
  } else if (request.l_len < 0) {
    lock.last = lock.first - 1;
    lock.first += request.l_len;
    require(lock.first >= 0, EINVAL);
  }
  return lock;
}

Result lock_range(Thread& thread, OpenFile& file, int command, Pointer<struct flock> argument) {
  struct flock request = thread.memory().load(argument);
  const bool unlocking = request.l_type == F_UNLCK;
  require(request.l_type == F_RDLCK || request.l_type == F_WRLCK || unlocking, EINVAL);
  FileLock lock = range_of(file, request);
  if (command >= F_OFD_GETLK) {
    require(request.l_pid == 0, EINVAL);
    lock.owner = &file;
  } else {
    lock.owner = &thread.descriptors();
    lock.process = thread.process.id;
  }
  if (command == F_GETLK || command == F_OFD_GETLK) {
    require(!unlocking, EINVAL);
    request.l_type = F_UNLCK;
    if (const FileLock* other = file.inode().locks.conflict(lock)) {
      request = {static_cast<short>(other->exclusive ? F_WRLCK : F_RDLCK), SEEK_SET, other->first,
                 other->last == INT64_MAX ? 0 : other->last - other->first + 1, other->process};
    }
    thread.memory().store(argument, request);
    return 0;
  }
  if (unlocking) {
    file.inode().locks.remove(lock);
    return 0;
  }
  require(lock.exclusive ? file.writable() : file.readable(), EBADF);
  return take_lock(thread, file, lock, command == F_SETLKW || command == F_OFD_SETLKW);
}

Result sys_flock(Thread& thread, int descriptor, int operation) {
  OpenFile& file = thread.descriptors().get(descriptor);
  const int kind = operation & ~LOCK_NB;
  require(kind == LOCK_SH || kind == LOCK_EX || kind == LOCK_UN, EINVAL);
  const FileLock lock{.owner = &file, .whole_file = true, .exclusive = kind == LOCK_EX};
  // As on Linux, changing a lock's kind lets go of it first.
  file.inode().locks.remove(lock);
  return kind == LOCK_UN ? 0 : take_lock(thread, file, lock, !(operation & LOCK_NB));
}

template <typename Kind>
Kind& inode_as(OpenFile& file, int error) {
  auto* inode = dynamic_cast<Kind*>(&file.inode());
  require(inode != nullptr, error);
  return *inode;
}

Result control_file(Thread& thread, OpenFile& file, int command, uint64_t argument) {
  switch (command) {
    case F_SETFL: {
      constexpr int kChangeable = O_APPEND | O_NONBLOCK | O_ASYNC | O_DIRECT | O_NOATIME;
      const int flags = open_flags_from_guest(thread.kernel.machine, argument);
      file.flags = (file.flags & ~kChangeable) | (flags & kChangeable);
      return 0;
    }
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW: return lock_range(thread, file, command, {argument});
    case F_SETOWN:
    case F_GETOWN:
    case F_SETSIG:
    case F_GETSIG: return 0;
    case F_GETLEASE: return F_UNLCK;
    case F_SETPIPE_SZ: inode_as<Pipe>(file, EBADF).set_capacity(argument); [[fallthrough]];
    case F_GETPIPE_SZ:
      if (dynamic_cast<Pipe*>(&file.inode())) return inode_as<Pipe>(file, EBADF).capacity();
      return file.inode().type() == S_IFIFO ? 1 << 16 : -EBADF;
    case F_GET_SEALS: return inode_as<RegularFile>(file, EINVAL).seals();
    case F_ADD_SEALS:
      require(file.writable(), EPERM);
      inode_as<RegularFile>(file, EINVAL).add_seals(static_cast<int>(argument));
      return 0;
    default: return -EINVAL;
  }
}

Result sys_fcntl(Thread& thread, int descriptor, int command, uint64_t argument) {
  DescriptorTable& table = thread.descriptors();
  if (!table.find(descriptor)) return -EBADF;
  OpenFile& file = *table.find(descriptor);
  switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC: {
      require(within_limit(thread, static_cast<uint32_t>(argument)), EINVAL);
      const int copy = free_descriptor(thread, static_cast<int>(argument));
      table.install(copy, file.shared_from_this(), command == F_DUPFD_CLOEXEC);
      return copy;
    }
    case F_GETFD: return table.closes_on_exec(descriptor);
    case F_SETFD: table.set_close_on_exec(descriptor, argument & FD_CLOEXEC); return 0;
    case F_GETFL: {
      const isa::Machine& machine = thread.kernel.machine;
      const bool by_name =
          !(file.flags & O_PATH) && file.location.name.find(":[") == std::string::npos;
      return open_flags_to_guest(machine, file.flags) |
             (by_name ? machine.open_flags.large_file : 0);
    }
    default: return control_file(thread, table.get(descriptor), command, argument);
  }
}

Result sys_ioctl(Thread& thread, int descriptor, uint32_t request, Pointer<int> argument) {
  OpenFile& file = thread.descriptors().get(descriptor);
  switch (request) {
    case FIOCLEX:
    case FIONCLEX: thread.descriptors().set_close_on_exec(descriptor, request == FIOCLEX); return 0;
    case FIONBIO:
    case FIOASYNC: {
      const int flag = request == FIONBIO ? O_NONBLOCK : O_ASYNC;
      file.flags = thread.memory().load(argument) ? file.flags | flag : file.flags & ~flag;
      return 0;
    }
    case FIONREAD: {
      const int64_t count = file.available();
      if (count < 0) return count;
      thread.memory().store(argument, static_cast<int>(count));
      return 0;
    }
    default: return control_terminal(thread, file, request, argument.as<uint8_t>());
  }
}

void resize(Thread& thread, OpenFile& file, uint64_t size) {
  if (size > thread.process.limits[RLIMIT_FSIZE].soft && size > file.status().size) {
    thread.raise(SIGXFSZ);
    fail(EFBIG);
  }
  file.truncate(size);
}

Result sys_ftruncate(Thread& thread, int descriptor, int64_t size) {
  require(size >= 0, EINVAL);
  OpenFile& file = thread.descriptors().get(descriptor);
  require(file.writable(), EINVAL);
  resize(thread, file, size);
  return 0;
}

Result sys_truncate(Thread& thread, String path, int64_t size) {
  require(size >= 0, EINVAL);
  const Location location = locate_existing(thread, AT_FDCWD, path, 0);
  require(location.inode->type() != S_IFDIR, EISDIR);
  require(location.inode->type() == S_IFREG, EINVAL);
  volume_of(thread).check(*location.inode, W_OK);
  resize(thread, *location.inode->open(location, O_WRONLY), size);
  return 0;
}

Result sys_fallocate(Thread& thread, int descriptor, int mode, int64_t offset, int64_t size) {
  OpenFile& file = thread.descriptors().get(descriptor);
  require(offset >= 0 && size > 0, EINVAL);
  const bool punching = mode == (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE);
  require(!(mode & ~FALLOC_FL_KEEP_SIZE) || punching, EOPNOTSUPP);
  require(file.writable(), EBADF);
  require(file.inode().type() != S_IFIFO, ESPIPE);
  require(file.inode().type() == S_IFREG, ENODEV);
  require(size <= INT64_MAX - offset, EFBIG);
  const uint64_t end = offset + size;
  if (punching) inode_as<RegularFile>(file, EOPNOTSUPP).punch(offset, end);
  if (mode == 0 && end > file.status().size) resize(thread, file, end);
  return 0;
}

Result sys_fsync(Thread& thread, int descriptor) {
  Inode& inode = thread.descriptors().get(descriptor).inode();
  if (auto* file = dynamic_cast<RegularFile*>(&inode)) file->flush();
  return inode.type() == S_IFREG || inode.type() == S_IFDIR ? 0 : -EINVAL;
}

// For advice and write-back, which files in memory have no use for.
Result accept_hint(Thread& thread, int descriptor) {
  return thread.descriptors().get(descriptor).inode().type() == S_IFIFO ? -ESPIPE : 0;
}

Result sys_sync(Thread& /*thread*/) { return 0; }

Result sys_memfd_create(Thread& thread, String name, uint32_t flags) {
  constexpr uint32_t kNoExecuteSeal = 8;
  constexpr uint32_t kExecutable = 16;
  constexpr size_t kLongestName = 249;
  require(!(flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING | kNoExecuteSeal | kExecutable)), EINVAL);
  const std::string text = thread.memory().read_string(name, kLongestName + 1, EINVAL);
  Volume& volume = volume_of(thread);
  Status status =
      volume.new_status(S_IFREG | (flags & kNoExecuteSeal ? 0666 : 0777), kMemoryDevice);
  status.links = 0;
  const auto file = std::make_shared<RegularFile>(volume, status);
  if (flags & (MFD_ALLOW_SEALING | kNoExecuteSeal)) file->allow_sealing();
  const Location location{file, nullptr, "/memfd:" + text + " (deleted)"};
  return add_descriptor(thread, file->open(location, O_RDWR), flags & MFD_CLOEXEC);
}

}  // namespace

Rows descriptor_calls() {
  using enum Type;
  return {
      row<sys_close>("close", {descriptor}),
      row<sys_close_range>("close_range", {integer, integer, hex}),
      row<sys_dup>("dup", {descriptor}).returns(descriptor),
      row<sys_dup2>("dup2", {descriptor, descriptor}).returns(descriptor),
      row<sys_dup3>("dup3", {descriptor, descriptor, hex}).returns(descriptor),
      row<sys_pipe>("pipe", {descriptor_pair}),
      row<sys_pipe2>("pipe2", {descriptor_pair, hex}).partial("no packet mode"),
      row<sys_fcntl>("fcntl", {descriptor, integer, file_operand})
          .partial("no SIGIO, leases or EDEADLK; locks hold among guests only"),
      row<sys_flock>("flock", {descriptor, integer}).partial("locks hold among guests only"),
      row<sys_ioctl>("ioctl", {descriptor, hex, device_operand})
          .partial("FIO* requests, and the settings of an inherited terminal"),
      row<sys_truncate>("truncate", {string, offset}),
      row<sys_ftruncate>("ftruncate", {descriptor, offset}),
      row<sys_fallocate>("fallocate", {descriptor, hex, offset, offset})
          .partial("grows a file or punches a hole; reserves no space"),
      row<sys_fsync>("fsync", {descriptor}),
      row<sys_fsync>("fdatasync", {descriptor}),
      row<accept_hint>("syncfs", {descriptor}),
      row<accept_hint>("sync_file_range", {descriptor, offset, offset, hex}),
      row<accept_hint>("fadvise64", {descriptor, offset, offset, integer}),
      row<accept_hint>("readahead", {descriptor, offset, size}),
      row<sys_sync>("sync", {}),
      row<sys_memfd_create>("memfd_create", {string, hex})
          .returns(descriptor)
          .partial("no huge pages"),
  };
}

}  // namespace rewritelab::emu
