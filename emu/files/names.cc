#include "emu/files/names.h"

#include <unistd.h>

#include <cstdio>

#include "emu/files/pipe.h"
#include "emu/files/regular_file.h"

namespace rewritelab::emu {
namespace {

void check_can_add(Volume& volume, const Target& target) {
  require(!target.inode, EEXIST);
  require(target.parent && !target.parent->removed(), ENOENT);
  volume.check(*target.parent, W_OK | X_OK);
}

void check_can_remove(Volume& volume, const Target& target) {
  const Directory& parent = *target.parent;
  volume.check(parent, W_OK | X_OK);
  const bool sticky = parent.attributes.mode & S_ISVTX;
  require(!sticky || volume.owns(parent) || volume.owns(*target.inode), EPERM);
  // A writable folder is like a mount point, and so are /proc and /dev.
  const bool mounted = target.inode->writes_through() && !parent.writes_through();
  require(!mounted && !target.inode->synthetic(), EBUSY);
}

bool is_directory(const Location& location) {
  return location.inode && location.inode->type() == S_IFDIR;
}

void check_empty(const Location& location) {
  require(as_directory(location.inode)->names().empty(), ENOTEMPTY);
}

void drop_link(Volume& volume, Inode& inode) {
  Status& status = inode.attributes;
  status.links = inode.type() == S_IFDIR || status.links == 0 ? 0 : status.links - 1;
  status.changed = volume.now();
}

bool lies_within(std::shared_ptr<Directory> directory, const InodePointer& ancestor) {
  for (; directory != ancestor; directory = directory->parent()) {
    if (directory->parent() == directory) return false;
  }
  return true;
}

InodePointer make_in_memory(Volume& volume, const Status& status, const std::string& text) {
  switch (status.mode & S_IFMT) {
    case S_IFREG: return std::make_shared<RegularFile>(volume, status);
    case S_IFDIR: return std::make_shared<Directory>(volume, status);
    case S_IFLNK: return std::make_shared<Symlink>(status, text);
    case S_IFIFO: return std::make_shared<Pipe>(volume, status);
    default: return std::make_shared<Inode>(status);
  }
}

InodePointer make_on_host(const Target& target, const Status& status, const std::string& text) {
  const HostName place = target.parent->writable_name(target.name);
  const char* name = place.name.c_str();
  HostDescriptor opened;
  if (S_ISREG(status.mode)) {
    opened = place.open(O_RDWR | O_CREAT | O_EXCL, 0600);
  } else if (S_ISDIR(status.mode)) {
    host_checked(::mkdirat(place.folder->descriptor(), name, 0700));
  } else {
    host_checked(::symlinkat(text.c_str(), place.folder->descriptor(), name));
  }
  InodePointer inode = target.parent->adopt(target.name, status);
  if (opened) dynamic_cast<RegularFile&>(*inode).adopt(std::move(opened), true);
  inode->store_mode();  // the host's umask is not the guest's
  return inode;
}

void remove_on_host(const Target& target) {
  if (!target.inode->writes_through()) return;
  const HostName place = target.parent->writable_name(target.name);
  const int flags = is_directory(target) ? AT_REMOVEDIR : 0;
  host_checked(::unlinkat(place.folder->descriptor(), place.name.c_str(), flags));
}

// Whether a file can have a name in this folder without being copied.
bool belongs(const Inode& inode, const Directory& folder) {
  if (inode.type() == S_IFIFO || inode.type() == S_IFSOCK) {
    return !inode.writes_through() || folder.writes_through();
  }
  return inode.writes_through() == folder.writes_through();
}

void check_can_replace(Volume& volume, const Target& from, const Target& to) {
  if (!to.inode) return check_can_add(volume, to);
  require(!lies_within(from.parent, to.inode), ENOTEMPTY);
  check_can_remove(volume, to);
  if (is_directory(from)) check_empty(to);
  require(is_directory(from) || !is_directory(to), EISDIR);
}

void move_on_host(const Target& from, const Target& to, unsigned flags) {
  if (!from.inode->writes_through()) {
    if (to.inode) remove_on_host(to);
    return;
  }
  const int source = from.parent->writable_name(from.name).folder->descriptor();
  const int destination = to.parent->writable_name(to.name).folder->descriptor();
  host_checked(::renameat2(source, from.name.c_str(), destination, to.name.c_str(), flags));
}

}  // namespace

InodePointer make_file(Volume& volume, const Target& target, uint32_t mode,
                       const std::string& text) {
  check_can_add(volume, target);
  require(S_ISDIR(mode) || !target.ends_with_slash, ENOENT);
  const Status status = volume.new_status(mode);
  const bool on_host = target.parent->writes_through() && !S_ISFIFO(mode) && !S_ISSOCK(mode);
  InodePointer inode =
      on_host ? make_on_host(target, status, text) : make_in_memory(volume, status, text);
  target.parent->set(target.name, inode);
  return inode;
}

void make_link(Volume& volume, const Location& file, const Target& target) {
  check_can_add(volume, target);
  require(!target.ends_with_slash, ENOENT);
  Inode& inode = *file.inode;
  require(!inode.synthetic() && belongs(inode, *target.parent), EXDEV);
  require(!is_directory(file), EPERM);
  if (inode.writes_through()) {
    require(file.parent->writes_through(), EXDEV);
    require(file.parent->find(file.name) == file.inode, ENOENT);
    const int source = file.parent->writable_name(file.name).folder->descriptor();
    const int destination = target.parent->writable_name(target.name).folder->descriptor();
    host_checked(::linkat(source, file.name.c_str(), destination, target.name.c_str(), 0));
  }
  ++inode.attributes.links;
  inode.attributes.changed = volume.now();
  target.parent->set(target.name, file.inode);
}

void remove_name(Volume& volume, const Target& target, bool directory) {
  require(target.inode != nullptr, ENOENT);
  require(target.is_entry, directory ? EINVAL : EISDIR);
  require(directory || !is_directory(target), EISDIR);
  require(is_directory(target) || !(directory || target.ends_with_slash), ENOTDIR);
  check_can_remove(volume, target);
  if (directory) check_empty(target);
  remove_on_host(target);
  target.parent->set(target.name, nullptr);
  drop_link(volume, *target.inode);
}

void move_name(Volume& volume, const Target& from, const Target& to, unsigned flags) {
  const bool exchange = flags == RENAME_EXCHANGE;
  require(flags == 0 || flags == RENAME_NOREPLACE || exchange, EINVAL);
  require(to.inode || to.parent, ENOENT);
  require(from.is_entry, EBUSY);
  require(to.is_entry, flags == RENAME_NOREPLACE ? EEXIST : EBUSY);
  require(from.inode && (to.inode || !exchange), ENOENT);
  require(flags != RENAME_NOREPLACE || !to.inode, EEXIST);
  require(is_directory(from) || !from.ends_with_slash, ENOTDIR);
  require(is_directory(exchange ? to : from) || !to.ends_with_slash, ENOTDIR);
  if (from.inode == to.inode) return;
  require(!lies_within(to.parent, from.inode), EINVAL);
  check_can_remove(volume, from);
  require(belongs(*from.inode, *to.parent), EXDEV);
  if (exchange) {
    require(!lies_within(from.parent, to.inode), EINVAL);
    check_can_remove(volume, to);
    require(from.inode->writes_through() == to.inode->writes_through(), EXDEV);
    require(belongs(*to.inode, *from.parent), EXDEV);
  } else {
    check_can_replace(volume, from, to);
  }
  move_on_host(from, to, flags);
  from.parent->set(from.name, exchange ? to.inode : nullptr);
  to.parent->set(to.name, from.inode);
  from.inode->attributes.changed = volume.now();
  if (to.inode && !exchange) drop_link(volume, *to.inode);
}

}  // namespace rewritelab::emu
