// Calls that open, make, remove and list names. The older calls without `at` are x86_64's alone.
#include <dirent.h>
#include <unistd.h>

#include <climits>

#include "emu/files/call_support.h"
#include "emu/files/names.h"
#include "emu/files/path_rules.h"
#include "emu/files/pipe.h"

namespace rewritelab::emu {
namespace {

uint32_t masked(Thread& thread, uint32_t mode) { return mode & 07777 & ~thread.workplace->umask; }

Target name_at(Thread& thread, int directory, String path) {
  Target target = resolve(volume_of(thread), path_at(thread, directory, path), Follow::never);
  if (!target.parent)
    note_denial(volume_of(thread), target.hidden.substr(0, target.hidden.rfind('/')));
  return target;
}

constexpr int kKeptFlags = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC |
                           O_ASYNC | O_DIRECT | O_NOFOLLOW | O_NOATIME | O_PATH | O_TMPFILE;

Result open_file(Thread& thread, int directory, String path, int flags, uint32_t mode,
                 unsigned rules) {
  auto file = static_pointer_cast<OpenFile>(thread.call.kept);
  if (!file) {
    Path wanted = path_at(thread, directory, path);
    if (rules & kStartIsRoot) wanted.start = path_at(thread, directory, ".").start;
    free_descriptor(thread);
    file = open_path(volume_of(thread), wanted, flags & kKeptFlags, masked(thread, mode), rules);
    if (!file) return -ENOENT;
  }
  const auto* end = dynamic_cast<PipeEnd*>(file.get());
  if (end && file->location.parent && !(flags & O_NONBLOCK) && !end->has_met_partner()) {
    thread.call.kept = file;
    return thread.block({"the other end of a FIFO", [end] { return end->has_met_partner(); }});
  }
  return add_descriptor(thread, std::move(file), flags & O_CLOEXEC);
}

Result sys_openat(Thread& thread, int directory, String path, uint32_t flags, uint32_t mode) {
  return open_file(thread, directory, path, open_flags_from_guest(thread.kernel.machine, flags),
                   mode, 0);
}

struct OpenRequest {
  uint64_t flags;
  uint64_t mode;
  uint64_t rules;
};

// Unlike openat, it refuses whatever it would ignore.
Result sys_openat2(Thread& thread, int directory, String path, Pointer<OpenRequest> pointer,
                   uint64_t size) {
  require(size >= sizeof(OpenRequest), EINVAL);
  require(size <= kPageSize, E2BIG);
  for (uint64_t at = sizeof(OpenRequest); at < size; ++at)
    require(thread.memory().load(pointer.as<uint8_t>() + at) == 0, E2BIG);
  const auto [guest_flags, mode, rules] = thread.memory().load(pointer);
  const int flags = open_flags_from_guest(thread.kernel.machine, guest_flags);
  const int known = flags & O_PATH ? O_PATH | O_DIRECTORY | O_NOFOLLOW : kKeptFlags | O_NOCTTY;
  require(guest_flags <= UINT32_MAX && !(flags & ~(known | O_CLOEXEC)), EINVAL);
  const bool creating = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  require(mode <= (creating ? 07777U : 0U), EINVAL);
  require(rules < 2 * uint64_t{kCachedOnly} && !(rules & kBeneathStart && rules & kStartIsRoot),
          EINVAL);
  require(!(rules & kCachedOnly && (creating || flags & O_TRUNC)), EAGAIN);
  return open_file(thread, directory, path, flags, mode, rules);
}

Result sys_creat(Thread& thread, String path, uint32_t mode) {
  return sys_openat(thread, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

Result sys_mkdirat(Thread& thread, int directory, String path, uint32_t mode) {
  make_file(volume_of(thread), name_at(thread, directory, path),
            S_IFDIR | masked(thread, mode & 01777));
  return 0;
}

Result sys_mknodat(Thread& thread, int directory, String path, uint32_t mode) {
  const uint32_t type = mode & S_IFMT ? mode & S_IFMT : S_IFREG;
  require(type != S_IFCHR && type != S_IFBLK && type != S_IFDIR, EPERM);
  require(type == S_IFREG || type == S_IFIFO || type == S_IFSOCK, EINVAL);
  make_file(volume_of(thread), name_at(thread, directory, path), type | masked(thread, mode));
  return 0;
}

Result sys_symlinkat(Thread& thread, String text, int directory, String path) {
  const std::string target = thread.memory().read_string(text);
  require(!target.empty(), ENOENT);
  make_file(volume_of(thread), name_at(thread, directory, path), S_IFLNK | 0777, target);
  return 0;
}

Result sys_symlink(Thread& thread, String text, String path) {
  return sys_symlinkat(thread, text, AT_FDCWD, path);
}

Result sys_linkat(Thread& thread, int from_directory, String from, int to_directory, String to,
                  int flags) {
  require(!(flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)), EINVAL);
  if (!(flags & AT_SYMLINK_FOLLOW)) flags |= AT_SYMLINK_NOFOLLOW;
  const Location file = locate_existing(thread, from_directory, from, flags);
  make_link(volume_of(thread), file, name_at(thread, to_directory, to));
  return 0;
}

Result sys_link(Thread& thread, String from, String to) {
  return sys_linkat(thread, AT_FDCWD, from, AT_FDCWD, to, 0);
}

Result sys_unlinkat(Thread& thread, int directory, String path, int flags) {
  require(!(flags & ~AT_REMOVEDIR), EINVAL);
  Volume& volume = volume_of(thread);
  remove_name(volume, existing(volume, path_at(thread, directory, path), Follow::never), flags);
  return 0;
}

template <int kFlags>
Result sys_unlink(Thread& thread, String path) {
  return sys_unlinkat(thread, AT_FDCWD, path, kFlags);
}

Result sys_renameat2(Thread& thread, int from_directory, String from, int to_directory, String to,
                     unsigned flags) {
  const Target source =
      look_up(volume_of(thread), path_at(thread, from_directory, from), Follow::never);
  require(source.inode || source.parent, ENOENT);
  move_name(volume_of(thread), source, name_at(thread, to_directory, to), flags);
  return 0;
}

Result sys_renameat(Thread& thread, int from_directory, String from, int to_directory, String to) {
  return sys_renameat2(thread, from_directory, from, to_directory, to, 0);
}

Result sys_rename(Thread& thread, String from, String to) {
  return sys_renameat2(thread, AT_FDCWD, from, AT_FDCWD, to, 0);
}

Result give_text(Thread& thread, Buffer buffer, std::string_view text) {
  thread.memory().write(buffer, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  return text.size();
}

Result sys_readlinkat(Thread& thread, int directory, String path, Buffer buffer, int size) {
  require(size > 0, EINVAL);
  const Location location = locate(thread, directory, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
  if (!location.inode) return -ENOENT;
  const auto* link = dynamic_cast<Symlink*>(location.inode.get());
  if (!link) return thread.memory().load(path) == '\0' ? -ENOENT : -EINVAL;
  return give_text(thread, buffer, std::string_view(link->target).substr(0, size));
}

Result sys_getcwd(Thread& thread, Buffer buffer, uint64_t size) {
  const Directory& directory = *thread.workplace->directory;
  require(!directory.removed(), ENOENT);
  const std::string path = directory.path() + '\0';
  require(path.size() <= PATH_MAX, ENAMETOOLONG);
  require(path.size() <= size, ERANGE);
  return give_text(thread, buffer, path);
}

Result enter(Thread& thread, const Location& location) {
  auto directory = as_directory(location.inode);
  volume_of(thread).check(*directory, X_OK);
  thread.workplace->directory = std::move(directory);
  return 0;
}

Result sys_chdir(Thread& thread, String path) {
  return enter(thread, locate_existing(thread, AT_FDCWD, path, 0));
}

Result sys_fchdir(Thread& thread, int descriptor) {
  require(descriptor != AT_FDCWD, EBADF);
  return enter(thread, locate(thread, descriptor, {}, AT_EMPTY_PATH));
}

Result sys_umask(Thread& thread, uint32_t mask) {
  return std::exchange(thread.workplace->umask, mask & 0777);
}

// The older record has its type in the last byte, the newer one before the name.
template <bool kTypeLast>
Result sys_getdents(Thread& thread, int descriptor, Buffer buffer, uint32_t size) {
  auto* directory = dynamic_cast<OpenDirectory*>(&thread.descriptors().get(descriptor));
  require(directory != nullptr, ENOTDIR);
  constexpr size_t kHeader = 18;
  uint64_t done = 0;
  for (auto item = directory->peek(); !item.name.empty(); item = directory->peek()) {
    Bytes record(align_up(kHeader + item.name.size() + 2, 8));
    if (done + record.size() > size) return done ? static_cast<Result>(done) : -EINVAL;
    store(&record[0], item.number);
    store(&record[8], directory->position() + 1);
    store(&record[16], static_cast<uint16_t>(record.size()));
    record[kTypeLast ? record.size() - 1 : kHeader] = IFTODT(item.type);
    std::copy(item.name.begin(), item.name.end(), &record[kHeader + !kTypeLast]);
    thread.memory().write(buffer + done, record);
    directory->advance();
    done += record.size();
  }
  return done;
}

Result needs_privilege(Thread& /*thread*/) { return -EPERM; }

}  // namespace

Rows name_calls() {
  using enum Type;
  const char* const unprivileged = "always EPERM";
  return {
      row<sys_openat>("openat", {descriptor, string, open_flags, mode})
          .returns(descriptor)
          .partial("no O_TMPFILE in writable folders"),
      row<Here<sys_openat>::call>("open", {string, open_flags, mode})
          .returns(descriptor)
          .partial("no O_TMPFILE in writable folders"),
      row<sys_openat2>("openat2", {descriptor, string, two_words, size})
          .returns(descriptor)
          .partial("as `openat`; RESOLVE_NO_XDEV does not see the host's mounts"),
      row<sys_creat>("creat", {string, mode}).returns(descriptor),
      row<sys_mkdirat>("mkdirat", {descriptor, string, mode}),
      row<Here<sys_mkdirat>::call>("mkdir", {string, mode}),
      row<sys_mknodat>("mknodat", {descriptor, string, mode, hex}),
      row<Here<sys_mknodat>::call>("mknod", {string, mode, hex}),
      row<sys_symlinkat>("symlinkat", {string, descriptor, string}),
      row<sys_symlink>("symlink", {string, string}),
      row<sys_linkat>("linkat", {descriptor, string, descriptor, string, hex}),
      row<sys_link>("link", {string, string}),
      row<sys_unlinkat>("unlinkat", {descriptor, string, hex}),
      row<sys_unlink<0>>("unlink", {string}),
      row<sys_unlink<AT_REMOVEDIR>>("rmdir", {string}),
      row<sys_renameat2>("renameat2", {descriptor, string, descriptor, string, hex}),
      row<sys_renameat>("renameat", {descriptor, string, descriptor, string}),
      row<sys_rename>("rename", {string, string}),
      row<sys_readlinkat>("readlinkat", {descriptor, string, bytes_out, size}),
      row<Here<sys_readlinkat>::call>("readlink", {string, bytes_out, size}),
      row<sys_getcwd>("getcwd", {bytes_out, size}),
      row<sys_chdir>("chdir", {string}),
      row<sys_fchdir>("fchdir", {descriptor}),
      row<sys_umask>("umask", {mode}).returns(mode),
      row<sys_getdents<false>>("getdents64", {descriptor, address, size}),
      row<sys_getdents<true>>("getdents", {descriptor, address, size}),
      row<needs_privilege>("chroot", {string}).partial(unprivileged),
      row<needs_privilege>("mount", {address, string, address, hex}).partial(unprivileged),
      row<needs_privilege>("umount2", {string, hex}).partial(unprivileged),
  };
}

}  // namespace rewritelab::emu
