// Calls that read and change what is known about a file: stat, access, chmod, times.
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "emu/files/call_support.h"

namespace rewritelab::emu {
namespace {

constexpr int kLookupFlags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;

// Rounds down, so that a time before 1970 has its nanoseconds in range.
Timespec split(int64_t time) {
  const int64_t fraction = (time % kSecond + kSecond) % kSecond;
  return {(time - fraction) / kSecond, fraction};
}

Result give_status(Thread& thread, const Status& status, Buffer buffer) {
  const isa::StatLayout& layout = thread.kernel.machine.stat;
  std::array<uint8_t, 256> bytes{};
  store(&bytes[0], status.device);
  store(&bytes[8], status.number);
  store(&bytes[layout.mode], status.mode);
  store(&bytes[layout.links], status.links);
  store(&bytes[layout.user], status.user);
  store(&bytes[layout.group], status.group);
  store(&bytes[layout.special_device], status.special_device);
  store(&bytes[48], status.size);
  store(&bytes[56], status.block_size);
  store(&bytes[64], status.blocks);
  store(&bytes[72],
        std::array{split(status.accessed), split(status.modified), split(status.changed)});
  thread.memory().write(buffer, ByteView(bytes).first(layout.size));
  return 0;
}

Result sys_newfstatat(Thread& thread, int directory, String path, Buffer buffer, int flags) {
  require(!(flags & ~(kLookupFlags | AT_NO_AUTOMOUNT)), EINVAL);
  const Location location = locate(thread, directory, path, flags);
  return location.inode ? give_status(thread, location.inode->status(), buffer) : -ENOENT;
}

template <int kFlags>
Result sys_stat(Thread& thread, String path, Buffer buffer) {
  return sys_newfstatat(thread, AT_FDCWD, path, buffer, kFlags);
}

Result sys_fstat(Thread& thread, int descriptor, Buffer buffer) {
  const OpenFile* file = thread.descriptors().find(descriptor);
  return file ? give_status(thread, file->status(), buffer) : -EBADF;
}

Result sys_statx(Thread& thread, int directory, String path, int flags, uint32_t mask,
                 Pointer<struct statx> buffer) {
  require(!(flags & ~(kLookupFlags | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)), EINVAL);
  require(!(mask & STATX__RESERVED), EINVAL);
  const Location location = locate(thread, directory, path, flags);
  if (!location.inode) return -ENOENT;
  const Status status = location.inode->status();
  const auto stamp = [](int64_t time) {
    return statx_timestamp{split(time).seconds, static_cast<uint32_t>(split(time).nanoseconds)};
  };
  struct statx result{};
  result.stx_mask = STATX_BASIC_STATS;
  result.stx_blksize = status.block_size;
  result.stx_nlink = status.links;
  result.stx_uid = status.user;
  result.stx_gid = status.group;
  result.stx_mode = status.mode;
  result.stx_ino = status.number;
  result.stx_size = status.size;
  result.stx_blocks = status.blocks;
  result.stx_atime = stamp(status.accessed);
  result.stx_ctime = stamp(status.changed);
  result.stx_mtime = stamp(status.modified);
  result.stx_rdev_major = major(status.special_device);
  result.stx_rdev_minor = minor(status.special_device);
  result.stx_dev_major = major(status.device);
  result.stx_dev_minor = minor(status.device);
  thread.memory().store(buffer, result);
  return 0;
}

struct VolumeStatus {
  uint64_t type, block_size, blocks, free_blocks, available_blocks, files, free_files;
  uint64_t id, longest_name, fragment_size, flags, spare[4];
};

// The same figures on every machine, whatever room the host has.
Result give_volume_status(Thread& thread, const Location& location, Pointer<VolumeStatus> buffer) {
  constexpr uint64_t kBlocks = 1 << 24;
  constexpr uint64_t kFlagsAreValid = 0x20;
  const uint64_t device = location.inode->attributes.device;
  const uint64_t type = device == kPipeDevice                  ? PIPEFS_MAGIC
                        : device == kSocketDevice              ? SOCKFS_MAGIC
                        : location.path().starts_with("/proc") ? PROC_SUPER_MAGIC
                                                               : TMPFS_MAGIC;
  thread.memory().store(buffer, {type, kPageSize, kBlocks, kBlocks / 2, kBlocks / 2, kBlocks,
                                 kBlocks / 2, device, NAME_MAX, kPageSize, kFlagsAreValid});
  return 0;
}

Result sys_statfs(Thread& thread, String path, Pointer<VolumeStatus> buffer) {
  return give_volume_status(thread, locate_existing(thread, AT_FDCWD, path, 0), buffer);
}

Result sys_fstatfs(Thread& thread, int descriptor, Pointer<VolumeStatus> buffer) {
  require(descriptor != AT_FDCWD, EBADF);
  return give_volume_status(thread, locate(thread, descriptor, {}, AT_EMPTY_PATH), buffer);
}

Result sys_faccessat2(Thread& thread, int directory, String path, int wanted, int flags) {
  require(!(wanted & ~(R_OK | W_OK | X_OK)) && !(flags & ~(kLookupFlags | AT_EACCESS)), EINVAL);
  const Location location = locate(thread, directory, path, flags);
  if (!location.inode) return -ENOENT;
  return volume_of(thread).permits(*location.inode, wanted) ? 0 : -EACCES;
}

Result sys_faccessat(Thread& thread, int directory, String path, int wanted) {
  return sys_faccessat2(thread, directory, path, wanted, 0);
}

// Applies new attributes, unless the host refuses them.
void update(Thread& thread, Inode& inode, Status status, void (Inode::*pass_on)()) {
  status.changed = volume_of(thread).now();
  std::swap(inode.attributes, status);
  try {
    (inode.*pass_on)();
  } catch (const Errno&) {
    inode.attributes = status;
    throw;
  }
}

Result change_mode(Thread& thread, Inode& inode, uint32_t mode) {
  require(inode.type() != S_IFLNK, EOPNOTSUPP);
  require(volume_of(thread).owns(inode), EPERM);
  Status status = inode.attributes;
  status.mode = inode.type() | (mode & 07777);
  update(thread, inode, status, &Inode::store_mode);
  return 0;
}

Result sys_fchmodat2(Thread& thread, int directory, String path, uint32_t mode, int flags) {
  require(!(flags & ~kLookupFlags), EINVAL);
  return change_mode(thread, *locate_existing(thread, directory, path, flags).inode, mode);
}

Result sys_fchmodat(Thread& thread, int directory, String path, uint32_t mode) {
  return sys_fchmodat2(thread, directory, path, mode, 0);
}

Result sys_fchmod(Thread& thread, int descriptor, uint32_t mode) {
  return change_mode(thread, thread.descriptors().get(descriptor).inode(), mode);
}

// A guest has one user and one group, so it can only give a file the owner that it has.
Result change_owner(Thread& thread, Inode& inode, uint32_t user, uint32_t group) {
  constexpr uint32_t kUnchanged = ~0U;
  const Volume& volume = volume_of(thread);
  Status& status = inode.attributes;
  require(user == kUnchanged || (volume.owns(inode) && user == status.user), EPERM);
  const bool own_group = group == status.group || group == volume.options.group;
  require(group == kUnchanged || (volume.owns(inode) && own_group), EPERM);
  if (group != kUnchanged) status.group = group;
  status.changed = volume.now();
  return 0;
}

Result sys_fchownat(Thread& thread, int directory, String path, uint32_t user, uint32_t group,
                    int flags) {
  require(!(flags & ~kLookupFlags), EINVAL);
  return change_owner(thread, *locate_existing(thread, directory, path, flags).inode, user, group);
}

template <int kFlags>
Result sys_chown(Thread& thread, String path, uint32_t user, uint32_t group) {
  return sys_fchownat(thread, AT_FDCWD, path, user, group, kFlags);
}

Result sys_fchown(Thread& thread, int descriptor, uint32_t user, uint32_t group) {
  return change_owner(thread, thread.descriptors().get(descriptor).inode(), user, group);
}

using Times = std::array<Timespec, 2>;
constexpr Times kBothNow = {{{0, UTIME_NOW}, {0, UTIME_NOW}}};

Result change_times(Thread& thread, int directory, String path, const Times& times, int flags) {
  require(!(flags & ~kLookupFlags), EINVAL);
  require(path || directory != AT_FDCWD, EFAULT);
  const Volume& volume = volume_of(thread);
  const auto chosen = [&](const Timespec& time, int64_t before) {
    if (time.nanoseconds == UTIME_OMIT) return before;
    if (time.nanoseconds == UTIME_NOW) return volume.now();
    require(time.nanoseconds >= 0 && time.nanoseconds < kSecond, EINVAL);
    constexpr int64_t kLatest = INT64_MAX / kSecond - 1;
    return std::clamp(time.seconds, -kLatest, kLatest) * kSecond + time.nanoseconds;
  };
  const auto both = [&](int64_t value) {
    return times[0].nanoseconds == value && times[1].nanoseconds == value;
  };
  if (both(UTIME_OMIT)) return 0;
  const Location location = locate_existing(thread, directory, path, path ? flags : AT_EMPTY_PATH);
  Inode& inode = *location.inode;
  Status status = inode.attributes;
  status.accessed = chosen(times[0], status.accessed);
  status.modified = chosen(times[1], status.modified);
  if (!volume.owns(inode)) {
    require(both(UTIME_NOW), EPERM);
    volume.check(inode, W_OK);
  }
  update(thread, inode, status, &Inode::store_times);
  return 0;
}

Result sys_utimensat(Thread& thread, int directory, String path, Pointer<Times> times, int flags) {
  return change_times(thread, directory, path, times ? thread.memory().load(times) : kBothNow,
                      flags);
}

Result sys_futimesat(Thread& thread, int directory, String path, Pointer<Timeval> values) {
  Times times = kBothNow;
  for (size_t index = 0; values && index < times.size(); ++index) {
    const Timeval value = thread.memory().load(values + index);
    times[index] = {value.seconds, Timeval{0, value.microseconds}.total()};
  }
  return change_times(thread, directory, path, times, 0);
}

Result sys_utime(Thread& thread, String path, Pointer<int64_t> seconds) {
  Times times = kBothNow;
  for (size_t index = 0; seconds && index < times.size(); ++index) {
    times[index] = {thread.memory().load(seconds + index), 0};
  }
  return change_times(thread, AT_FDCWD, path, times, 0);
}

// Files have no extended attributes and take none: `kAnswer` is what each call then says.
template <Result kAnswer, int kFlags>
Result attribute_of_path(Thread& thread, String path) {
  return locate(thread, AT_FDCWD, path, kFlags).inode ? kAnswer : -ENOENT;
}

template <Result kAnswer>
Result attribute_of_descriptor(Thread& thread, int descriptor) {
  thread.descriptors().get(descriptor);
  return kAnswer;
}

template <Result kAnswer>
void add_attribute_calls(Rows& rows, const std::array<const char*, 3>& names) {
  const char* const none = "files have no extended attributes";
  rows.push_back(row<attribute_of_path<kAnswer, 0>>(names[0], {Type::string}).partial(none));
  rows.push_back(
      row<attribute_of_path<kAnswer, AT_SYMLINK_NOFOLLOW>>(names[1], {Type::string}).partial(none));
  rows.push_back(row<attribute_of_descriptor<kAnswer>>(names[2], {Type::descriptor}).partial(none));
}

}  // namespace

Rows status_calls() {
  using enum Type;
  const char* const fixed = "fixed figures";
  Rows rows = {
      row<sys_newfstatat>("newfstatat", {descriptor, string, address, hex}),
      row<sys_stat<0>>("stat", {string, address}),
      row<sys_stat<AT_SYMLINK_NOFOLLOW>>("lstat", {string, address}),
      row<sys_fstat>("fstat", {descriptor, address}),
      row<sys_statx>("statx", {descriptor, string, hex, hex, address}).partial("basic fields only"),
      row<sys_statfs>("statfs", {string, address}).partial(fixed),
      row<sys_fstatfs>("fstatfs", {descriptor, address}).partial(fixed),
      row<sys_faccessat2>("faccessat2", {descriptor, string, mode, hex}),
      row<sys_faccessat>("faccessat", {descriptor, string, mode}),
      row<Here<sys_faccessat>::call>("access", {string, mode}),
      row<sys_fchmodat2>("fchmodat2", {descriptor, string, mode, hex}),
      row<sys_fchmodat>("fchmodat", {descriptor, string, mode}),
      row<Here<sys_fchmodat>::call>("chmod", {string, mode}),
      row<sys_fchmod>("fchmod", {descriptor, mode}),
      row<sys_fchownat>("fchownat", {descriptor, string, integer, integer, hex}),
      row<sys_chown<0>>("chown", {string, integer, integer}),
      row<sys_chown<AT_SYMLINK_NOFOLLOW>>("lchown", {string, integer, integer}),
      row<sys_fchown>("fchown", {descriptor, integer, integer}),
      row<sys_utimensat>("utimensat", {descriptor, string, four_words, hex}),
      row<sys_futimesat>("futimesat", {descriptor, string, four_words}),
      row<Here<sys_futimesat>::call>("utimes", {string, four_words}),
      row<sys_utime>("utime", {string, two_words}),
  };
  add_attribute_calls<-ENODATA>(rows, {"getxattr", "lgetxattr", "fgetxattr"});
  add_attribute_calls<0>(rows, {"listxattr", "llistxattr", "flistxattr"});
  add_attribute_calls<-EOPNOTSUPP>(rows, {"setxattr", "lsetxattr", "fsetxattr"});
  add_attribute_calls<-ENODATA>(rows, {"removexattr", "lremovexattr", "fremovexattr"});
  return rows;
}

}  // namespace rewritelab::emu
