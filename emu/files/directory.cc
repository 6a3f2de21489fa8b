#include "emu/files/directory.h"

#include <algorithm>

#include "emu/files/regular_file.h"
#include "emu/files/stand_in.h"

namespace rewritelab::emu {
namespace {

// What a name costs us, counted so that empty files cannot fill the host's memory.
constexpr uint64_t kCostOfName = 512;

// A device, FIFO or socket of the host. It can be listed, but would lead to a host process.
class HostSpecialFile final : public Inode {
 public:
  HostSpecialFile(const Status& status, bool writable) : Inode(status), writable_(writable) {}
  FilePointer open(const Location& /*location*/, int /*flags*/) override { fail(EACCES); }
  bool writes_through() const override { return writable_; }

 private:
  bool writable_;
};

class WritableSymlink final : public Symlink {
 public:
  using Symlink::Symlink;
  bool writes_through() const override { return true; }
};

void sort_uniquely(std::vector<std::string>& names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

}  // namespace

std::shared_ptr<Directory> as_directory(const InodePointer& inode) {
  auto directory = dynamic_pointer_cast<Directory>(inode);
  require(directory != nullptr, ENOTDIR);
  return directory;
}

std::shared_ptr<Directory> Directory::parent() {
  auto above = parent_.lock();
  require(above || name_.empty(), ENOENT);
  return above ? above : self();
}

std::string Directory::path() const {
  std::string result;
  for (const Directory* at = this; at && !at->name_.empty(); at = at->parent_.lock().get()) {
    result.insert(0, "/" + at->name_);
  }
  return result.empty() ? "/" : result;
}

std::string Directory::path_of(std::string_view name) const {
  return (name_.empty() ? "/" : path() + "/").append(name);
}

Location Directory::location() { return {self(), parent_.lock(), name_.empty() ? "/" : name_}; }

void Directory::place_under(Directory& parent, const std::string& name) {
  parent_ = parent.self();
  name_ = name;
}

InodePointer Directory::fetch(const std::string& name) {
  const Grant* grant = layers_.grant ? layers_.grant->find(name) : nullptr;
  const Permit permit = std::max(layers_.permit, grant ? grant->permit : Permit::passage);
  const HostName in_sysroot{layers_.sysroot, name};
  const HostName in_host{layers_.host, name};
  struct stat above{};
  struct stat below{};
  bool has_above = layers_.sysroot && in_sysroot.status(above);
  bool has_below = layers_.host && (grant || permit != Permit::passage) && in_host.status(below);
  if (has_above && has_below && !(S_ISDIR(above.st_mode) && S_ISDIR(below.st_mode))) {
    (grant && grant->hides_sysroot ? has_above : has_below) = false;
  }
  if (!has_above && !has_below) return nullptr;
  const struct stat& shown = has_above ? above : below;
  if (!S_ISDIR(shown.st_mode)) {
    return fetch_file(has_above ? in_sysroot : in_host, shown,
                      !has_above && permit == Permit::write);
  }

  Layers layers;
  if (has_above) layers.sysroot = std::make_shared<HostFolder>(in_sysroot);
  if (has_below) {
    layers = {layers.sysroot, std::make_shared<HostFolder>(in_host), permit, grant, below.st_dev};
    if (below.st_dev != layers_.host_device && layers.host->shows_kernel()) return nullptr;
  }
  if (has_above && layers.sysroot->shows_kernel()) return nullptr;
  Status status = volume_.host_status(shown, path_of(name));
  if (!has_above && permit == Permit::passage) {
    // Its size and times would tell of what is hidden, and differ from run to run.
    const Status host = std::exchange(status, volume_.fixed_status(status.mode, path_of(name)));
    status.device = kDiskDevice;
    status.user = host.user;
    status.group = host.group;
  }
  const auto directory = std::make_shared<Directory>(volume_, status, std::move(layers));
  directory->place_under(*this, name);
  return directory;
}

InodePointer Directory::fetch_file(const HostName& place, const struct stat& host, bool writable) {
  const Status status = volume_.host_status(host, path_of(place.name));
  if (S_ISLNK(host.st_mode)) {
    if (writable) return std::make_shared<WritableSymlink>(status, place.link_target());
    return std::make_shared<Symlink>(status, place.link_target());
  }
  if (!S_ISREG(host.st_mode)) return std::make_shared<HostSpecialFile>(status, writable);
  std::weak_ptr<Inode>& known = volume_.host_files[{host.st_dev, host.st_ino, writable}];
  InodePointer file = known.lock();
  // The host reuses the number of a file that is gone.
  if (!file || (writable && file->attributes.links == 0)) {
    known = file = std::make_shared<RegularFile>(volume_, status, place, writable);
  }
  return file;
}

Directory::Entry* Directory::entry(const std::string& name) {
  if (const auto found = entries_.find(name); found != entries_.end()) return &found->second;
  const InodePointer inode = removed() && writes_through() ? nullptr : fetch(name);
  if (!inode) return nullptr;
  return &(entries_[name] = {inode, inode->writes_through() ? nullptr : inode});
}

InodePointer Directory::find(const std::string& name) {
  const Entry* found = entry(name);
  if (!found || !found->current) return nullptr;
  // The name by which it was last known may be gone, if it had several.
  if (writes_through()) attach(name, found->current);
  return found->current;
}

InodePointer Directory::find_original(const std::string& name) {
  const Entry* found = entry(name);
  return found ? found->original : nullptr;
}

std::vector<std::string> Directory::used_names() const {
  std::vector<std::string> result;
  result.reserve(entries_.size());
  for (const auto& [name, unused] : entries_) result.push_back(name);
  return result;
}

std::vector<std::string> Directory::original_names() {
  std::vector<std::string> result = used_names();
  const auto add = [&](const std::vector<std::string>& more) {
    result.insert(result.end(), more.begin(), more.end());
  };
  if (layers_.sysroot) add(layers_.sysroot->names());
  if (layers_.host && layers_.permit != Permit::passage) add(layers_.host->names());
  if (layers_.grant) {
    for (const auto& [name, unused] : layers_.grant->children) result.push_back(name);
  }
  sort_uniquely(result);
  return result;
}

std::vector<std::string> Directory::names() {
  if (removed()) return {};
  std::vector<std::string> result = original_names();
  std::erase_if(result, [&](const std::string& name) {
    const InodePointer inode = find(name);
    return !inode || is_unlisted(*inode);
  });
  return result;
}

std::string Directory::hidden_path(const std::string& name) const {
  if (layers_.permit != Permit::passage || synthetic() || entries_.contains(name)) return "";
  // A folder of the sysroot alone may still have a namesake on the host.
  return layers_.host || layers_.sysroot ? path_of(name) : "";
}

void Directory::attach(const std::string& name, const InodePointer& inode) {
  const bool on_host = writes_through() && inode->writes_through();
  if (inode->type() == S_IFDIR) {
    auto& child = static_cast<Directory&>(*inode);
    child.place_under(*this, name);
    if (on_host) child.layers_.host->place = {layers_.host, name};
  } else if (inode->type() == S_IFREG && on_host) {
    static_cast<RegularFile&>(*inode).origin = {layers_.host, name};
  }
}

void Directory::set(const std::string& name, const InodePointer& inode) {
  Entry& slot = entries_[name];
  const auto costs = [&](const InodePointer& held) {
    return held && held != slot.original && !held->writes_through();
  };
  if (costs(slot.current)) volume_.refund(kCostOfName);
  // Past the limit the run ends with this call, so the change itself may as well go through.
  if (costs(inode) && !volume_.try_charge(kCostOfName)) volume_.charged += kCostOfName;
  // Some file systems do not count subdirectories, and show 1.
  const bool counts = attributes.links >= 2;
  if (slot.current && slot.current->type() == S_IFDIR && attributes.links > 2) --attributes.links;
  if (inode && inode->type() == S_IFDIR && counts) ++attributes.links;
  slot.current = inode;
  if (inode) attach(name, inode);
  if (!inode && !slot.original) entries_.erase(name);
  volume_.touch(*this);
}

void Directory::mount(const std::string& name, const InodePointer& inode) {
  entries_[name] = {inode, inode};
  attach(name, inode);
}

HostName Directory::writable_name(const std::string& name) const {
  return writes_through() ? HostName{layers_.host, name} : HostName{};
}

InodePointer Directory::adopt(const std::string& name, const Status& status) {
  InodePointer inode = fetch(name);
  require(inode && inode->writes_through(), EEXIST);
  const Status host = std::exchange(inode->attributes, status);
  inode->attributes.size = host.size;
  return inode;
}

FilePointer Directory::open(const Location& location, int flags) {
  return std::make_shared<OpenDirectory>(location, flags);
}

void Directory::store_mode() {
  if (writes_through() && !removed()) layers_.host->place.set_mode(attributes.mode);
}

void Directory::store_times() {
  if (!writes_through() || removed()) return;
  HostName{layers_.host, "."}.set_times(attributes.accessed, attributes.modified);
}

OpenDirectory::Item OpenDirectory::peek() {
  auto& directory = static_cast<Directory&>(inode());
  require(!directory.removed(), ENOENT);
  if (names_.empty()) {
    names_ = directory.names();
    names_.insert(names_.begin(), {".", ".."});
  }
  for (; static_cast<size_t>(position_) < names_.size(); ++position_) {
    const std::string& name = names_[position_];
    const InodePointer item = position_ == 0   ? directory.self()
                              : position_ == 1 ? directory.parent()
                                               : directory.find(name);
    if (item) return {name, item->attributes.number, item->type()};
  }
  return {};
}

int64_t OpenDirectory::seek(int64_t offset, int whence) {
  const int64_t target = seek_target(position_, 0, offset, whence);
  if (target == 0) names_.clear();
  if (target >= 0) position_ = target;
  return target;
}

}  // namespace rewritelab::emu
