#include "emu/files/paths.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "emu/files/names.h"
#include "emu/files/path_rules.h"
#include "emu/files/regular_file.h"

namespace rewritelab::emu {
namespace {

constexpr size_t kMostDenials = 1000;

// C libraries try these in every program, and do well without them.
constexpr std::array kRoutineProbes = {
    "/etc/ld.so.*",          "/etc/ld-musl-*",
    "/etc/localtime",        "/etc/nsswitch.conf",
    "/usr/lib/locale/*",     "/usr/share/locale/*",
    "/usr/share/zoneinfo/*", "/usr/lib/*/gconv/*",
    "/etc/selinux/*",        "/lib",
    "/lib/*-linux-gnu",      "/usr/lib/*-linux-gnu",
};

bool only_slashes(std::string_view path) {
  return path.find_first_not_of('/') == std::string_view::npos;
}

bool follows(Follow follow, bool slash) {
  return follow == Follow::yes || follow == (slash ? Follow::no : Follow::unless_slash);
}

Target step(Volume& volume, const std::shared_ptr<Directory>& directory, std::string name) {
  volume.check(*directory, X_OK);
  if (name == "." || name == "..") {
    return {(name == "." ? directory : directory->parent())->location()};
  }
  require(name.size() <= NAME_MAX, ENAMETOOLONG);
  InodePointer inode = directory->find(name);
  return {{std::move(inode), directory, std::move(name)}, false, true};
}

Target walk(Volume& volume, const Path& path, Follow follow, unsigned rules) {
  if (path.text.empty()) return {};
  std::string expanded;  // holds `rest` once a link has been put in
  std::string_view rest = path.text;
  const bool confined = rules & (kBeneathStart | kStartIsRoot);
  int depth = 0;  // below the start, if confined
  const auto root = [&] {
    require(!(rules & kBeneathStart), EXDEV);
    depth = 0;
    return (confined ? path.start : volume.root)->location();
  };
  Target at{rest[0] == '/' ? root() : path.start->location()};
  const uint64_t device = at.inode->attributes.device;
  const auto check_device = [&] {
    require(!(rules & kOneDevice) || at.inode->attributes.device == device, EXDEV);
  };
  for (int links = 0; !only_slashes(rest);) {
    const auto directory = as_directory(at.inode);
    std::string_view name = take_name(rest);
    if (confined && depth == 0 && name == "..") {
      require(!(rules & kBeneathStart), EXDEV);
      name = ".";
    }
    at = step(volume, directory, std::string(name));
    const bool last = only_slashes(rest);
    if (!at.inode) {
      at.hidden = directory->hidden_path(at.name);
      if (!at.hidden.empty()) at.hidden += rest;
      if (!last) at.parent = nullptr;
      break;
    }
    check_device();
    if (at.inode->type() != S_IFLNK) {
      if (name != ".") depth += name == ".." ? -1 : 1;
      continue;
    }
    if (last && !follows(follow, !rest.empty())) break;
    require(++links <= kMostLinks && !(rules & kNoLinks), ELOOP);
    const auto link = static_pointer_cast<Symlink>(at.inode);
    if (link->destination.inode) {
      require(!(rules & kNoProcLinks), ELOOP);
      require(!confined, EXDEV);
      at = {link->destination};
      check_device();
      continue;
    }
    expanded = link->target + std::string(rest);
    rest = expanded;
    at = {rest.starts_with('/') ? root() : directory->location()};
    check_device();
  }
  at.ends_with_slash = !rest.empty();
  if (at.inode && at.ends_with_slash && follows(follow, true)) as_directory(at.inode);
  return at;
}

FilePointer open_existing(Volume& volume, const Target& target, int flags) {
  Inode& inode = *target.inode;
  require(!(flags & O_DIRECTORY) || inode.type() == S_IFDIR, ENOTDIR);
  if (flags & O_PATH) return std::make_shared<OpenFile>(target, flags);
  require(inode.type() != S_IFLNK, ELOOP);
  const bool writing = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
  require(inode.type() != S_IFDIR || !(writing || flags & O_CREAT), EISDIR);
  volume.check(inode, ((flags & O_ACCMODE) == O_WRONLY ? 0 : R_OK) | (writing ? W_OK : 0));
  FilePointer file = inode.open(target, flags & ~(O_CREAT | O_EXCL | O_TRUNC));
  auto* regular = dynamic_cast<RegularFile*>(&inode);
  if (flags & O_TRUNC && regular) regular->resize(0);
  return file;
}

FilePointer open_unnamed(Volume& volume, const Target& target, int flags, uint32_t mode) {
  require((flags & O_ACCMODE) != O_RDONLY && !(flags & O_CREAT), EINVAL);
  note_denial(volume, target.hidden);
  require(target.inode != nullptr, ENOENT);
  const auto directory = as_directory(target.inode);
  volume.check(*directory, W_OK | X_OK);
  require(!directory->writes_through(), EOPNOTSUPP);
  const auto file = std::make_shared<RegularFile>(volume, volume.new_status(S_IFREG | mode));
  file->attributes.links = 0;
  return file->open({file, directory, "#" + std::to_string(file->attributes.number)}, flags);
}

}  // namespace

// The guest learns nothing from this: its answer is ENOENT either way.
void note_denial(Volume& volume, const std::string& path) {
  if (path.empty() || volume.denied.size() >= kMostDenials) return;
  if (volume.denied.contains(path) || ::access(path.c_str(), F_OK) != 0) return;
  for (const char* pattern : kRoutineProbes) {
    if (::fnmatch(pattern, path.c_str(), 0) == 0) return;
  }
  volume.denied.insert(path);
}

std::string_view take_name(std::string_view& path) {
  path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(name.size());
  return name;
}

Target resolve(Volume& volume, const Path& path, Follow follow) {
  return walk(volume, path, follow, 0);
}

Target look_up(Volume& volume, const Path& path, Follow follow) {
  Target target = resolve(volume, path, follow);
  note_denial(volume, target.hidden);
  return target;
}

Target existing(Volume& volume, const Path& path, Follow follow) {
  Target target = look_up(volume, path, follow);
  require(target.inode != nullptr, ENOENT);
  return target;
}

FilePointer open_path(Volume& volume, const Path& path, int flags, uint32_t mode) {
  return open_path(volume, path, flags, mode, 0);
}

FilePointer open_path(Volume& volume, const Path& path, int flags, uint32_t mode, unsigned rules) {
  if (flags & O_PATH) flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
  if ((flags & O_TMPFILE) == O_TMPFILE)
    return open_unnamed(volume, walk(volume, path, Follow::yes, rules), flags, mode);
  const bool creating = flags & O_CREAT;
  require(!(creating && flags & O_DIRECTORY), EINVAL);
  const bool exclusive = creating && flags & O_EXCL;
  Follow follow = flags & O_NOFOLLOW ? Follow::no : Follow::yes;
  if (creating) follow = exclusive || flags & O_NOFOLLOW ? Follow::never : Follow::unless_slash;
  Target target = walk(volume, path, follow, rules);
  require(!(creating && target.parent && target.is_entry && target.ends_with_slash), EISDIR);
  if (target.inode) {
    require(!exclusive, EEXIST);
    return open_existing(volume, target, flags);
  }
  if (!creating || !target.parent) {
    // To make a file, what the guest lacks is the folder.
    note_denial(volume,
                creating ? target.hidden.substr(0, target.hidden.rfind('/')) : target.hidden);
    return nullptr;
  }
  target.inode = make_file(volume, target, S_IFREG | mode);
  return target.inode->open(target, flags & ~(O_CREAT | O_EXCL | O_TRUNC));
}

}  // namespace rewritelab::emu
